import { stripVTControlCharacters } from 'node:util';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import type { Services } from '../../shared/services/services.ts';

const LINES_SHOWN = 60;
const MAX_LINE_LENGTH = 400;
const MAX_READ = 256 * 1024;
const MASK = '[masked]';

/** A first group, where there is one, names the secret and is kept. Masking too much does less harm than too little. */
const SECRETS = [
  /(-----BEGIN [A-Z ]{0,40}-----)[A-Za-z0-9+/=\s]*/g,
  /(\b(?:Bearer|Basic) )[\w.~+/=-]{8,}/gi,
  /(:\/\/)[^\s/]{1,512}(?=@)/g,
  /((?:token|secret|passw(?:or)?d|key|credentials?|sig)\w{0,32}\\?["']?[ \t]{0,8}[:=][ \t]{0,8})(?:"[^"\n]*"|'[^'\n]*'|[^\s&]+)/gi,
  /(--[\w-]{0,64}(?:token|secret|password|key)[ \t]{1,8})[^\s-]\S*/gi,
  // A bootstrap token, of Kubernetes or of Talos.
  /()[a-z0-9]{6}\.[a-z0-9]{16}(?![a-z0-9])/g,
  /()\beyJ[\w.-]{20,}/g,
  // Keys, certificates and whole configurations travel as base64.
  /()[A-Za-z0-9+/]{40,}={0,2}/g,
];

export function maskSecrets(log: string): string {
  return SECRETS.reduce((text, secret) => text.replace(secret, `$1${MASK}`), stripVTControlCharacters(log));
}

/** The end of what a claim's VM wrote to its serial console. It is masked here, so that no secret leaves the app. */
export async function readBootLog(
  { claims, machines }: Pick<Services, 'claims' | 'machines'>,
  name: string,
): Promise<string[]> {
  const claim = await claims.get(name);
  const vm = claim && vmNameOf(claim);
  const log = vm && (await machines.getBootLog(vm));
  if (!log) return [];
  const lines = maskSecrets(log.slice(-MAX_READ)).split(/[\r\n]+/);
  // A line that was cut may have lost the word that marks its secret.
  const whole = log.length > MAX_READ ? lines.slice(1) : lines;
  return whole
    .filter((line) => line.trim())
    .slice(-LINES_SHOWN)
    .map((line) => line.slice(0, MAX_LINE_LENGTH));
}
