import { z } from 'zod';
import { podTemplateSchema } from '../../../shared/api/core/pod.ts';
import type { Part } from './part.ts';

type Fields = Record<string, unknown>;

export interface Template {
  metadata?: Fields & { labels?: Fields };
  spec: Fields & { containers: Fields[] };
}

/** Pods of one role that an operator would make. */
export interface PodSet {
  /** Added to the object's name, as in `tuning-head`. */
  role?: string;
  count: number;
  /** Undefined after a problem with it. */
  template: Template | undefined;
  /** Where the template is written, if it is. */
  from?: Part;
  /** Those that the operator adds, which the pods' own rules may select. */
  labels?: Record<string, string>;
  claimTemplate?: unknown;
}

/** What an object is read beside. */
export interface Context {
  name: string;
  /** An object in the same namespace, or in none. */
  find(kind: string, name: string): Part | undefined;
  /** The end of a sentence that begins with the object's title. */
  note(text: string): void;
}

/** The API server wants an image, and nothing here pulls it. */
export const NO_IMAGE = 'registry.k8s.io/pause';

export function templateAt(from: Part): Pick<PodSet, 'template' | 'from'> {
  return { from, template: from.read(podTemplateSchema) && (from.source.value as Template) };
}

/** Changes the container of that name, or else the first. */
export function withContainer(template: Template, name: string, change: (container: Fields) => Fields): Template {
  const { containers } = template.spec;
  const found = containers.findIndex((container) => container.name === name);
  const changed = change(containers[Math.max(0, found)] ?? { name });
  const all = containers.toSpliced(Math.max(0, found), 1, { image: NO_IMAGE, ...changed });
  return { ...template, spec: { ...template.spec, containers: all } };
}

/** Those of the named fields that the part has. */
export function pick(part: Part, names: readonly string[]): Fields {
  return Object.fromEntries(names.map((name) => [name, part.raw(name)]).filter(([, value]) => value !== undefined));
}

export const listSchema = z.array(z.record(z.string(), z.unknown())).default([]);
