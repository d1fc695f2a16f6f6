// Which of a resource's tags Joiner set for its user. The record is a tag too, so it changes with them and outlives Cosmos.
import { stableHash } from '../../base/hash.ts';

type Tags = Readonly<Record<string, string>>;

const RECORD_TAG = 'joiner.dev_user-tags';
/** Names are hashed, so that all that a resource can carry fit in a value of 256 characters. */
const MARK_LENGTH = 6;

function markOf(name: string): string {
  return stableHash(name.toLowerCase(), MARK_LENGTH);
}

export function recordOfTags(fromUsers: Tags): Tags {
  const marks = Object.keys(fromUsers).map(markOf).sort();
  return marks.length === 0 ? {} : { [RECORD_TAG]: marks.join('') };
}

/** What is left of a resource's tags without those in its record, and without the record. */
export function withoutRecordedTags(tags: Tags): Tags {
  const isRecord = (name: string): boolean => name.toLowerCase() === RECORD_TAG;
  const [, record = ''] = Object.entries(tags).find(([name]) => isRecord(name)) ?? [];
  const marks = new Set(record.match(new RegExp(`.{${MARK_LENGTH}}`, 'g')));
  return Object.fromEntries(Object.entries(tags).filter(([name]) => !isRecord(name) && !marks.has(markOf(name))));
}
