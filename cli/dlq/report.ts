import { formatNumber, formatTable, printable } from '../output.ts';
import { formatDuration } from '../status/words.ts';
import type { Found } from './find.ts';

export interface Group {
  function: string;
  cause: string;
  count: number;
  oldest: string;
  newest: string;
  /** The newest one's, in full. */
  message: string;
  messageId: string;
}

/** What differs between failures that have one remedy: quoted resource ids, names with digits in them, and numbers. */
const PARTICULARS = /\/subscriptions\/[^\s'"]+|[\w-]*\d[\w-]*/gi;

function iso(time: number): string {
  return new Date(time).toISOString();
}

/** By function and cause, the largest first. Two missing permissions share a code, and are two groups. */
export function toGroups(found: readonly Found[]): Group[] {
  const groups = new Map<string, Group>();
  for (const { function: name, cause, letter, at } of found.toSorted((a, b) => a.at - b.at)) {
    const message = cause.claim ? cause.message.replaceAll(cause.claim, '0') : cause.message;
    const key = JSON.stringify([name, cause.code, message.slice(0, 1000).replace(PARTICULARS, '')]);
    const { count = 0, oldest = iso(at) } = groups.get(key) ?? {};
    const latest = { newest: iso(at), message: cause.message, messageId: letter.messageId };
    groups.set(key, { function: name, cause: cause.code, count: count + 1, oldest, ...latest });
  }
  return [...groups.values()].sort((a, b) => b.count - a.count);
}

export function formatGroups(groups: readonly Group[], now: number): string {
  const rows = groups.map((group) => [
    group.function,
    formatNumber(group.count),
    printable(group.cause).replace(/\s+/g, ' '),
    formatDuration(now - Date.parse(group.oldest)),
    formatDuration(now - Date.parse(group.newest)),
    printable(group.messageId).replace(/\s+/g, ' '),
  ]);
  const table = formatTable(['FUNCTION', 'COUNT', 'CAUSE', 'OLDEST', 'NEWEST', 'EXAMPLE'], rows, ['COUNT']);
  const [heading, ...lines] = table.split('\n');
  const body = groups.map(({ message }, index) => `${lines[index]}\n${printable(message).replace(/^/gm, '    ')}\n`);
  return `${heading}\n${body.join('')}`;
}

function readableBody(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return body.toString();
  }
}

/** Everything about one dead letter. `bodyBase64` is exact, whatever the body holds. */
export function toRecord({ function: name, letter, cause, at }: Found): object {
  const { messageId, sequenceNumber, sessionId, contentType, properties, body } = letter;
  return {
    function: name,
    messageId,
    sequenceNumber,
    sessionId,
    sentAt: iso(letter.enqueuedAt),
    failedAt: iso(at),
    cause,
    contentType,
    properties,
    body: readableBody(body),
    bodyBase64: body.toString('base64'),
  };
}

export function formatLetter({ function: name, letter, cause, at }: Found): string {
  const fields = {
    Message: letter.messageId,
    Function: name,
    Event: letter.properties.type,
    Claim: cause.claim,
    'Replay of': letter.properties.replayOf,
    Sent: iso(letter.enqueuedAt),
    Failed: iso(at),
    Cause: `${cause.code}: ${cause.message}`,
    Body: JSON.stringify(readableBody(letter.body), undefined, 2),
  };
  const lines = Object.entries(fields).filter(([, value]) => value !== undefined);
  return printable(lines.map(([label, value]) => `${`${label}:`.padEnd(11)}${value}\n`).join(''));
}
