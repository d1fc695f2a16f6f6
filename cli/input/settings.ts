import { localSettings } from '../../local/settings.ts';
import { InputError } from '../../shared/base/errors.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { SETTINGS } from '../../shared/options/settings.ts';
import type { Options } from '../../shared/options/types.ts';
import { didYouMean } from './suggest.ts';

/** App settings by name, from each `--set NAME=value`. The last of a name counts. */
export function readSettings(pairs: readonly string[] = []): Record<string, string> {
  const problems: string[] = [];
  const settings = new Map<string, string>();
  for (const pair of pairs) {
    const [given = '', text] = pair.split(/=(.*)/s);
    const name = given.trim();
    if (text === undefined) problems.push(`--set: expected NAME=value, not "${pair}"`);
    else if (Object.hasOwn(SETTINGS, name)) settings.set(name, text);
    else problems.push(`--set: there is no setting ${name}${didYouMean(name, Object.keys(SETTINGS))}`);
  }
  if (problems.length > 0) throw new InputError(problems);
  return Object.fromEntries(settings);
}

/** The options of a deployment for AKS that has these settings and no others of its own. */
export function optionsWith(settings: Record<string, string>): Options {
  return parseOptions(localSettings(settings));
}
