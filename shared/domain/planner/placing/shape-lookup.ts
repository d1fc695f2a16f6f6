import { at } from '../../../base/at.ts';
import { remembered } from '../../../base/memo.ts';
import type { PodShape, Selector } from '../../model/pod-shape.ts';

/** For this many questions, looking at every shape is quicker than building the index. */
const SCANS = 16;

/** A shape that a rule counts has at least one of these keys. */
export type Clue = readonly string[];

export const clues = {
  namespaces: (names: readonly string[]): Clue => names.map((name) => `namespace ${name}`),
  ports: (ports: PodShape['hostPorts'] = []): Clue => ports.map(({ port }) => `port ${port}`),
  claims: (claims: PodShape['sharedClaims'] = []): Clue => claims.map(({ name }) => `claim ${name}`),
  selector: (selector: Selector | undefined): Clue[] => {
    if (!selector) return [[]];
    const naming = selector.filter(({ operator }) => operator === 'In' || operator === 'Exists');
    return naming.map(({ key, operator, values = [] }) =>
      operator === 'Exists' ? [`label ${key}`] : values.map((value) => `label ${key}=${value}`),
    );
  },
};

function keysOf({ namespace, labels, hostPorts, sharedClaims }: PodShape): string[] {
  const ofLabels = Object.entries(labels).flatMap(([key, value]) => [`label ${key}`, `label ${key}=${value}`]);
  return [...clues.namespaces([namespace]), ...ofLabels, ...clues.ports(hostPorts), ...clues.claims(sharedClaims)];
}

/** Narrows down the shapes that a rule may count, so that a rule for each workload does not take quadratic time. */
export class ShapeLookup {
  readonly #shapes: readonly PodShape[];
  #index?: Map<string, PodShape[]>;
  #questions = 0;

  constructor(shapes: readonly PodShape[]) {
    this.#shapes = shapes;
  }

  /** At least the shapes that meet every clue, each once. */
  candidates(given: readonly Clue[]): readonly PodShape[] {
    if (this.#questions++ < SCANS) return this.#shapes;
    this.#index ??= this.#build();
    let fewest = [this.#shapes];
    const total = (lists: typeof fewest): number => lists.reduce((sum, { length }) => sum + length, 0);
    for (const clue of given) {
      const lists = clue.map((key) => this.#index?.get(key) ?? []);
      if (total(lists) < total(fewest)) fewest = lists;
    }
    return fewest.length === 1 ? at(fewest, 0) : [...new Set(fewest.flat())];
  }

  #build(): Map<string, PodShape[]> {
    const index = new Map<string, PodShape[]>();
    for (const shape of this.#shapes)
      for (const key of new Set(keysOf(shape))) remembered(index, key, () => []).push(shape);
    return index;
  }
}
