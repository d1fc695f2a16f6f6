import { z } from 'zod';
import { optional } from '../../../shared/api/core/fields.ts';
import { conform } from '../conform.ts';
import { isRecord, type Path, partOf, type Source, valueAt } from '../source.ts';

const countSchema = z.int().nonnegative();
const mapSchema = z.record(z.string(), z.unknown());

/** A place in another product's object. Paths are dotted, and a value of the wrong type is a problem with its line. */
export class Part {
  readonly source: Source;
  readonly #whole: Source;
  readonly #title: string;
  readonly #problems: string[];
  readonly #path: Path;

  constructor(whole: Source, title: string, problems: string[], path: Path = []) {
    this.source = partOf(whole, ...path);
    this.#whole = whole;
    this.#title = title;
    this.#problems = problems;
    this.#path = path;
  }

  get exists(): boolean {
    return this.source.value !== undefined;
  }

  get key(): string {
    return String(this.#path.at(-1));
  }

  at(path: string | Path): Part {
    const keys = typeof path === 'string' ? path.split('.') : path;
    return new Part(this.#whole, this.#title, this.#problems, [...this.#path, ...keys]);
  }

  /** Undefined when it is wrong, or when it is absent and the schema allows that. */
  read<T>(schema: z.ZodType<T>): T | undefined {
    // Checked as a field of its parent, so that a needless pair of quotes can be mended there.
    const parent = this.#path.slice(0, -1);
    const holder = partOf(this.#whole, ...parent);
    const subject = [this.#title, z.core.toDotPath(parent)].filter(Boolean).join(': ');
    const present = holder.value === undefined ? { ...holder, value: {} } : holder;
    return conform(z.object({ [this.key]: schema }), present, this.#problems, subject)?.[this.key] as T | undefined;
  }

  count(path: string | Path): number | undefined {
    return this.at(path).read(optional(countSchema));
  }

  text(path: string | Path): string | undefined {
    return this.at(path).read(optional(z.string()));
  }

  flag(path: string): boolean {
    return this.at(path).read(optional(z.boolean())) ?? false;
  }

  map(path: string): Record<string, unknown> | undefined {
    return this.at(path).read(optional(mapSchema));
  }

  /** Unchecked, for what goes into a pod template, which is checked whole. */
  raw(path: string): unknown {
    return valueAt(this.source.value, path.split('.'));
  }

  items(path: string): Part[] {
    const list = this.at(path);
    return (list.read(optional(z.array(mapSchema))) ?? []).map((_, index) => list.at([index]));
  }

  fields(path: string): Part[] {
    const map = this.map(path);
    return isRecord(map) ? Object.keys(map).map((key) => this.at(path).at([key])) : [];
  }
}
