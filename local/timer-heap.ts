export interface HeapEntry<T> {
  readonly at: number;
  readonly value: T;
  readonly order: number;
  /** Its place in the heap, or -1 once it has left. */
  index: number;
}

function precedes(a: HeapEntry<unknown>, b: HeapEntry<unknown>): boolean {
  return a.at < b.at || (a.at === b.at && a.order < b.order);
}

/** A binary heap by `at`, with ties in order of arrival, from which any entry can be taken out. */
export class TimerHeap<T> {
  readonly #entries: HeapEntry<T>[] = [];
  #added = 0;

  get size(): number {
    return this.#entries.length;
  }

  get first(): HeapEntry<T> | undefined {
    return this.#entries[0];
  }

  add(at: number, value: T): HeapEntry<T> {
    const entry = { at, value, order: this.#added++, index: this.#entries.length };
    this.#entries.push(entry);
    this.#rise(entry);
    return entry;
  }

  remove(entry: HeapEntry<T>): void {
    if (entry.index < 0) return;
    const last = this.#entries.at(-1) ?? entry;
    this.#swap(entry, last);
    this.#entries.pop();
    entry.index = -1;
    if (last === entry) return;
    this.#rise(last);
    this.#sink(last);
  }

  #rise(entry: HeapEntry<T>): void {
    while (entry.index > 0) {
      const parent = this.#entries[(entry.index - 1) >> 1];
      if (!parent || !precedes(entry, parent)) return;
      this.#swap(entry, parent);
    }
  }

  #sink(entry: HeapEntry<T>): void {
    for (;;) {
      const left = this.#entries[2 * entry.index + 1];
      const right = this.#entries[2 * entry.index + 2];
      const child = left && right && precedes(right, left) ? right : left;
      if (!child || !precedes(child, entry)) return;
      this.#swap(entry, child);
    }
  }

  #swap(a: HeapEntry<T>, b: HeapEntry<T>): void {
    const { index } = a;
    a.index = b.index;
    b.index = index;
    this.#entries[a.index] = a;
    this.#entries[b.index] = b;
  }
}
