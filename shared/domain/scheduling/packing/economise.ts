import type { Draft } from '../placing/draft.ts';

export interface Work {
  left: number;
}

export function workFor(draft: Draft): Work {
  return { left: draft.bins.length };
}

export function economise(_draft: Draft, _work: Work): boolean {
  return false;
}
