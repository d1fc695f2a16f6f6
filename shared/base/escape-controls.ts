/** What a terminal obeys or reorders text for, or YAML ends a line at, and JSON and YAML writers leave as it is. */
const UNESCAPED = /[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]/gu;

export function hasControls(text: string): boolean {
  return text.search(UNESCAPED) >= 0;
}

/** For JSON or YAML in which such characters stand only between double quotes. Its value stays the same. */
export function escapeControls(text: string): string {
  return text.replace(UNESCAPED, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
