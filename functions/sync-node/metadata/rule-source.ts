import { z } from 'zod';
import { stringMapSchema } from '../../../shared/api/core/meta.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { InputError } from '../../../shared/base/errors.ts';
import { SECOND } from '../../../shared/base/time.ts';
import type { Services } from '../../../shared/services/services.ts';
import { Collection } from '../../../shared/state/collection.ts';
import { parseRules, type Rules } from './rules.ts';

export type RuleSourceServices = Pick<Services, 'options' | 'clock' | 'kubernetes' | 'store' | 'log' | 'recordEvent'>;

const RULES_CONFIG_MAP = 'joiner-transformations';
export const RULES_CACHE_TIME = 30 * SECOND;

const LAST_GOOD = 'last-good';

const configMapSchema = z.object({ data: stringMapSchema.nullish(), binaryData: stringMapSchema.nullish() });

function onlyFile(configMap: unknown): string {
  const { data, binaryData } = configMapSchema.parse(configMap ?? {});
  // That is where kubectl puts a file in any other encoding.
  if (Object.keys(binaryData ?? {}).length > 0) throw new InputError('it has binaryData: save the file as UTF-8');
  const files = Object.values(data ?? {});
  if (files.length > 1) throw new InputError(`it has ${files.length} keys, and must have one, which holds the file`);
  return files[0] ?? '';
}

/** The rules in the cluster's ConfigMap. The last good ones are stored, since a new process may meet a bad edit. */
export class RuleSource {
  readonly #services: RuleSourceServices;
  readonly #stored: Collection<{ text: string }>;
  #reading: { rules: Promise<Rules>; expiresAt: number } | undefined;
  #parsed: { text: string; rules: Rules } | undefined;

  constructor(services: RuleSourceServices) {
    this.#services = services;
    const schema = z.object({ text: z.string() });
    this.#stored = new Collection(services, { container: 'state', kind: 'transformations', formatVersion: 1, schema });
  }

  current(): Promise<Rules> {
    const now = this.#services.clock.now();
    if (this.#reading && now < this.#reading.expiresAt) return this.#reading.rules;
    const rules = this.#read().catch((error: unknown) => {
      this.#reading = undefined;
      throw error;
    });
    this.#reading = { rules, expiresAt: now + RULES_CACHE_TIME };
    return rules;
  }

  async #read(): Promise<Rules> {
    const { kubernetes, options } = this.#services;
    const object = await kubernetes.get(Kinds.configMap, {
      name: RULES_CONFIG_MAP,
      namespace: options.cluster.namespace,
    });
    const uid = object?.metadata.uid;
    try {
      const text = onlyFile(object);
      return this.#parsed?.text === text ? this.#parsed.rules : await this.#adopt(text, uid);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      await this.#warn(uid, 'TransformationsInvalid', `The last good rules stay in force. ${error.problems[0]}`);
      this.#parsed = undefined;
      return parseRules((await this.#stored.get(LAST_GOOD))?.value.text ?? '');
    }
  }

  async #adopt(text: string, uid: string | undefined): Promise<Rules> {
    const rules = parseRules(text);
    await this.#stored.update(LAST_GOOD, (stored) => ((stored?.text ?? '') === text ? undefined : { text }));
    this.#parsed = { text, rules };
    if (rules.ignored.length > 0) {
      await this.#warn(uid, 'TransformationKeysIgnored', `These keys have no effect: ${rules.ignored.join(', ')}`);
    }
    return rules;
  }

  async #warn(uid: string | undefined, reason: string, detail: string): Promise<void> {
    const { options, log, recordEvent } = this.#services;
    const about = { kind: Kinds.configMap, name: RULES_CONFIG_MAP, namespace: options.cluster.namespace, uid };
    const message = detail.slice(0, 1000);
    log.warn({ configMap: RULES_CONFIG_MAP, reason }, message);
    await recordEvent({ about, type: 'Warning', reason, message });
  }
}
