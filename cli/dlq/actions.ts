import { open, writeFile } from 'node:fs/promises';
import { parseDuration } from '../../shared/api/duration.ts';
import { InputError, messageOf } from '../../shared/base/errors.ts';
import { DAY } from '../../shared/base/time.ts';
import { subscriptionNames } from '../../shared/events/rules.ts';
import { askYesOrNo } from '../confirm.ts';
import { type Context, ExitCode } from '../context.ts';
import { countOf, formatNumber, type OutputFlags, writeJson } from '../output.ts';
import { type DlqAccess, type Filter, type Found, findDeadLetters } from './find.ts';
import { discard, replay } from './replay.ts';
import { formatGroups, formatLetter, toGroups, toRecord } from './report.ts';

export interface DlqFlags extends OutputFlags {
  function?: string[];
  cause?: string;
  olderThan?: string;
  newerThan?: string;
  dryRun?: boolean;
  yes?: boolean;
  save?: string;
}

export interface Request {
  access: DlqAccess;
  filter: Filter;
  flags: DlqFlags;
  context: Context;
}

const PROGRESS_EVERY = 500;

function parseAge(flag: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const [, days, rest] = /^(?:(\d+)d)?((?:\d+[hms])*)$/.exec(text.trim().toLowerCase()) ?? [];
  if (!days && !rest) throw new InputError(`${flag}: "${text}" is not an age such as 90s, 30m, 1h30m or 7d`);
  return Number(days ?? 0) * DAY + (rest ? parseDuration(rest) : 0);
}

export function toFilter(flags: DlqFlags, messageIds: readonly string[]): Filter {
  const functions = flags.function?.map((name) => name.trim().toLowerCase());
  const unknown = functions?.find((name) => !subscriptionNames.includes(name));
  if (unknown !== undefined) {
    throw new InputError(
      `--function: "${unknown}" has no dead-letter queue. Choose from ${subscriptionNames.join(', ')}`,
    );
  }
  // An unset shell variable must not widen a discard to everything.
  if (flags.cause?.trim() === '') throw new InputError('--cause: it is empty');
  return {
    functions,
    cause: flags.cause,
    olderThanMs: parseAge('--older-than', flags.olderThan),
    newerThanMs: parseAge('--newer-than', flags.newerThan),
    messageIds: messageIds.length > 0 ? messageIds : undefined,
  };
}

async function find({ access, filter }: Request): Promise<Found[]> {
  const found = await findDeadLetters(access, filter);
  const absent = filter.messageIds?.filter((id) => !found.some(({ letter }) => letter.messageId === id)) ?? [];
  if (absent.length > 0) throw new InputError(absent.map((id) => `No dead letter that matches has the id ${id}`));
  return found;
}

function printGroups({ access, flags, context }: Request, found: readonly Found[], more: object = {}): void {
  if (flags.output === 'json') writeJson(context.stdout, { total: found.length, groups: toGroups(found), ...more });
  else
    context.stdout.write(found.length > 0 ? formatGroups(toGroups(found), access.clock.now()) : 'No dead letters.\n');
}

function confirm({ access, context }: Request, found: readonly Found[]): Promise<boolean> {
  const groups = formatGroups(toGroups(found), access.clock.now());
  return askYesOrNo(context, 'discard', `${groups}Discard ${countOf(found.length, 'dead letter')} for good?`);
}

async function save(path: string, found: readonly Found[]): Promise<void> {
  try {
    // Never over an earlier file, which may be the only copy of what an interrupted discard removed.
    const file = await open(path, 'wx', 0o600);
    const lines = found.map((one) => `${JSON.stringify(toRecord(one))}\n`);
    await writeFile(file, lines)
      .then(() => file.sync())
      .finally(() => file.close());
  } catch (error) {
    const exists = (error as NodeJS.ErrnoException).code === 'EEXIST';
    throw new InputError(`--save: ${exists ? `${path} already exists` : messageOf(error)}. Nothing was discarded`);
  }
}

async function carryOut(request: Request, found: readonly Found[], verb: 'replayed' | 'discarded'): Promise<void> {
  const { access, flags, context } = request;
  if (flags.dryRun) {
    printGroups(request, found, { dryRun: true, [verb]: 0 });
    context.stderr.write(`Dry run: ${countOf(found.length, 'dead letter')} would be ${verb}.\n`);
    return;
  }
  let reported = 0;
  const { done, missed } = await (verb === 'replayed' ? replay : discard)(access, found, (count) => {
    if (count - reported < PROGRESS_EVERY) return;
    reported = count;
    context.stderr.write(`${formatNumber(count)} of ${formatNumber(found.length)} ${verb}\n`);
  });
  if (flags.output === 'json') printGroups(request, found, { [verb]: done, missed });
  else context.stdout.write(`${countOf(done, 'dead letter')} ${verb}.\n`);
  if (missed === 0) return;
  context.stderr.write(
    `${formatNumber(missed)} could not be reached: another run has locked or taken them. Try again in five minutes.\n`,
  );
  context.exitCode = ExitCode.failed;
}

export const actions = {
  async list(request: Request): Promise<void> {
    printGroups(request, await find(request));
  },

  async show(request: Request): Promise<void> {
    const found = await find(request);
    if (request.flags.output === 'json') writeJson(request.context.stdout, found.map(toRecord));
    else request.context.stdout.write(found.map(formatLetter).join('\n') || 'No dead letters.\n');
  },

  async replay(request: Request): Promise<void> {
    await carryOut(request, await find(request), 'replayed');
  },

  async discard(request: Request): Promise<void> {
    const { flags } = request;
    const found = await find(request);
    if (found.length > 0 && !flags.dryRun) {
      if (!flags.yes && !(await confirm(request, found))) throw new Error('Nothing was discarded');
      if (flags.save !== undefined) await save(flags.save, found);
    }
    await carryOut(request, found, 'discarded');
  },
};
