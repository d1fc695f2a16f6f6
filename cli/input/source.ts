import { InputError } from '../../shared/base/errors.ts';

export type Path = readonly PropertyKey[];

export interface Position {
  line: number;
  /** A scalar as it was typed: `1.10`, where its value is 1.1. */
  text?: string;
}

/** A value, and the way back to where it was written. */
export interface Source {
  file: string;
  value: unknown;
  /** For a path that is not there, the line of its nearest ancestor. */
  locate(path: Path): Position;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function valueAt(value: unknown, path: Path): unknown {
  let found = value;
  for (const key of path) {
    if (typeof found !== 'object' || found === null || !Object.hasOwn(found, key)) return undefined;
    found = Reflect.get(found, key);
  }
  return found;
}

export function partOf(source: Source, ...prefix: Path): Source {
  return {
    file: source.file,
    value: valueAt(source.value, prefix),
    locate: (path) => source.locate([...prefix, ...path]),
  };
}

/** The items of the array at a path, or undefined when there is no array. */
export function itemsOf(source: Source, ...path: Path): Source[] | undefined {
  const items = valueAt(source.value, path);
  return Array.isArray(items) ? items.map((_, index) => partOf(source, ...path, index)) : undefined;
}

/** Such as `pool.yaml:12`. */
export function placeOf(source: Source, ...path: Path): string {
  return `${source.file}:${source.locate(path).line}`;
}

/** Runs a step and keeps its problems, so that the user sees those of every file at once. */
export async function collecting<T>(problems: string[], step: () => Promise<T>): Promise<T | undefined> {
  try {
    return await step();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    for (const problem of error.problems) problems.push(problem);
    return undefined;
  }
}
