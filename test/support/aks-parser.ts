import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stableHash } from '../../shared/base/hash.ts';
import { CACHE } from './tools.ts';

const SOURCE = fileURLToPath(new URL('aks-parser', import.meta.url));
const files = readdirSync(SOURCE).map((name) => readFileSync(join(SOURCE, name), 'utf8'));
const PROGRAM = join(CACHE, `aks-parser-${stableHash(files, 8)}`);

function build(): void {
  mkdirSync(CACHE, { recursive: true });
  const partial = `${PROGRAM}.${process.pid}`;
  // Unoptimised, which shortens a cold build.
  execFileSync('go', ['build', '-buildvcs=false', '-gcflags=all=-N -l', '-ldflags=-s -w', '-o', partial], {
    cwd: SOURCE,
    env: { ...process.env, CGO_ENABLED: '0' },
    stdio: 'pipe',
  });
  renameSync(partial, PROGRAM);
}

/** The variables that an AKS image's scripts would get. Throws with AgentBaker's message when it refuses the config. */
function parse(config: object): Record<string, string> {
  const result = spawnSync(PROGRAM, { input: JSON.stringify(config), encoding: 'utf8' });
  if (result.status !== 0) throw new Error(result.stderr);
  return JSON.parse(result.stdout);
}

/** Builds it into the user's cache, once. Without Go it says so and returns undefined; under CI=true it throws. */
export function aksParserOrSkip(): typeof parse | undefined {
  if (existsSync(PROGRAM)) return parse;
  if (spawnSync('go', ['version']).status !== 0) {
    const cause = "AgentBaker's parser cannot be built, because go is not on PATH";
    if (process.env.CI === 'true') throw new Error(cause);
    process.stderr.write(`SKIPPED a suite: ${cause}.\n`);
    return undefined;
  }
  build();
  return parse;
}
