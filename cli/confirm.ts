import { createInterface } from 'node:readline';
import { InputError } from '../shared/base/errors.ts';
import type { Context } from './context.ts';

/** Asks a person before something that cannot be undone. `verb` completes "Add --yes to … without asking". */
export async function askYesOrNo(
  context: Pick<Context, 'stdin' | 'stderr'>,
  verb: string,
  question: string,
): Promise<boolean> {
  if (!context.stdin.isTTY) throw new InputError(`There is no terminal to ask on. Add --yes to ${verb} without asking`);
  context.stderr.write(`${question} [y/N] `);
  const lines = createInterface({ input: context.stdin });
  const { value = '' } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return /^y(es)?$/i.test(value.trim());
}
