/** Why something is not done. Code tells refusals apart by `code`, and `message` is for people. */
export interface Refusal {
  code: string;
  message: string;
}

export type OrRefusal<T> = { value: T; refusal?: undefined } | { value?: undefined; refusal: Refusal };

export function refuse(code: string, message: string): { refusal: Refusal } {
  return { refusal: { code, message } };
}
