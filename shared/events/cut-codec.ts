import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { compiled } from '../base/compiled.ts';
import { LastingError, messageOf } from '../base/errors.ts';
import type { CutPart } from './cut-part.ts';
import { CUT_FORMAT_VERSION, type CutPayload, cutPayloadSchema } from './cut-payload.ts';

/** Leaves 16 KB of a 256 KB message for the envelope and the properties. */
export const PART_LENGTH = 240 * 1024;
export const MAX_SNAPSHOT_PARTS = 128;
/** A whole delta is kept in one Cosmos item, which holds 2 MB. */
export const MAX_DELTA_PARTS = 4;
export const MAX_DECOMPRESSED_BYTES = 128 * 2 ** 20;

export function malformedCut(problem: string): LastingError {
  return new LastingError('MalformedMessage', `Bad cut: ${problem}`);
}

export function encodeCut(payload: CutPayload): string {
  const json = Buffer.from(JSON.stringify(payload));
  if (json.length > MAX_DECOMPRESSED_BYTES) throw new Error(`The cut is over ${MAX_DECOMPRESSED_BYTES / 2 ** 20} MiB`);
  return gzipSync(json).toString('base64');
}

export function toParts(cut: Omit<CutPart, 'index' | 'total' | 'payload'>, encoded: string): CutPart[] {
  const total = Math.ceil(encoded.length / PART_LENGTH);
  return Array.from({ length: total }, (_, index) => ({
    ...cut,
    index,
    total,
    payload: encoded.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH),
  }));
}

function inflate(encoded: string): unknown {
  try {
    return JSON.parse(
      gunzipSync(Buffer.from(encoded, 'base64'), { maxOutputLength: MAX_DECOMPRESSED_BYTES }).toString(),
    );
  } catch (error) {
    const isTooLarge = error instanceof RangeError;
    throw malformedCut(
      isTooLarge ? `over ${MAX_DECOMPRESSED_BYTES / 2 ** 20} MiB when decompressed` : messageOf(error),
    );
  }
}

const newerFormatSchema = z.object({ formatVersion: z.number().gt(CUT_FORMAT_VERSION) });

/** Throws LastingError, with the cause, for anything that is not a cut which this release can read. */
export function decodeCut(encoded: string): CutPayload {
  const json = inflate(encoded);
  const payload = compiled(cutPayloadSchema).safeParse(json);
  if (payload.success) return payload.data;
  const newer = newerFormatSchema.safeParse(json).data;
  if (newer) {
    throw new LastingError('NewerFormat', `The cut has format ${newer.formatVersion}, from a later release of Joiner`);
  }
  throw malformedCut(z.prettifyError(payload.error).slice(0, 1000));
}
