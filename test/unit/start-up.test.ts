import { pino } from 'pino';
import { expect, it } from 'vitest';
import { registerFunctions } from '../../functions/register.ts';
import { STUB_CREDENTIAL } from '../../local/azure/http.ts';
import { LOCAL } from '../../local/azure/identities.ts';
import { localSettings } from '../../local/settings.ts';
import { parseOptions } from '../../shared/options/parse.ts';

const SIG = { USE_SIG: 'true', SIG_SUBSCRIPTION_ID: LOCAL.subscriptionId };

it.each([
  [{}, false],
  [SIG, true],
  [{ ...SIG, SIG_ACCESS_TOKEN_SERVER_URL: 'http://tokens.invalid/token' }, false],
])('says at start-up whether USE_SIG lacks its token server: %j', (settings, warns) => {
  const lines: string[] = [];
  const log = pino({}, { write: (line) => lines.push(line) });
  const app = { serviceBusTopic() {}, timer() {}, http() {} };
  registerFunctions({ options: parseOptions(localSettings(settings)), credential: STUB_CREDENTIAL, log }, app);
  expect(lines.some((line) => line.includes('SIG_ACCESS_TOKEN_SERVER_URL'))).toBe(warns);
});
