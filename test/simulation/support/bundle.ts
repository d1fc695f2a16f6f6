import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('../../..', import.meta.url));

/** One replacement in the source, which takes a guard away. Exactly one file, wherever it is, must hold `from`. */
export interface Breakage {
  from: string;
  to: string;
}

export function breaking(breakages: readonly Breakage[]) {
  const broken = new Map<string, string>();
  const read = (path: string) => broken.get(path) ?? readFileSync(path, 'utf8');
  const paths = ['shared', 'functions', 'forwarder']
    .flatMap((folder) => readdirSync(join(root, folder), { recursive: true }).map((file) => join(root, folder, file)))
    .filter((path) => path.endsWith('.ts'));
  for (const { from, to } of breakages) {
    const holders = paths.filter((path) => read(path).includes(from));
    if (holders.length !== 1) throw new Error(`${holders.length} files hold the guard, not one: ${from}`);
    broken.set(holders[0], read(holders[0]).replace(from, to));
  }
  const load = ({ path }) => (broken.has(path) ? { contents: broken.get(path), loader: 'ts' } : undefined);
  return { name: 'break-guards', setup: (builder) => builder.onLoad({ filter: /\.ts$/ }, load) };
}

/** The seed runner as one file, which runs faster than through a loader, and can have guards taken out of it. */
export async function withRunner<T>(breakages: readonly Breakage[], use: (runner: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-simulation-'));
  const outfile = join(folder, 'run-seeds.mjs');
  try {
    await build({
      entryPoints: [join(root, 'test/simulation/support/run-seeds.ts')],
      outfile,
      bundle: true,
      format: 'esm',
      platform: 'node',
      mainFields: ['module', 'main'],
      external: ['@azure/functions-core'],
      banner: {
        js: "import { createRequire as __createRequire } from 'node:module';const require = __createRequire(import.meta.url);",
      },
      plugins: breakages.length > 0 ? [breaking(breakages)] : [],
      logLevel: 'error',
    });
    return await use(outfile);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
