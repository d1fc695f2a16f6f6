import type { InputFlags, SetFlags } from '../input/flags.ts';
import type { OutputFlags } from '../output.ts';

export interface LocalFlags extends InputFlags, SetFlags, OutputFlags<'html'> {
  scenario?: string;
  serve?: boolean;
  faults?: number;
  seed: number;
}
