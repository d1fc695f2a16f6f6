import type { z } from 'zod';

/** What could be read of a list from Azure, and what is wrong with each record that could not. */
export interface Reading<T> {
  value: T;
  problems: string[];
}

export function describeBadRecord(what: string, index: number, error: z.ZodError): string {
  const issues = error.issues.map(({ path, message }) => (path.length > 0 ? `${path.join('.')}: ${message}` : message));
  return `${what} ${index + 1}: ${issues.join('; ')}`;
}
