// Bundles the three programs into dist/, or into the folder named by --out.
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const { values, positionals } = parseArgs({
  options: { out: { type: 'string', default: join(root, 'dist') } },
  allowPositionals: true,
});
const programs = positionals.length > 0 ? positionals : ['cli', 'functions', 'forwarder'];

// Bundled CommonJS dependencies still call require.
const banner =
  "import { createRequire as __createRequire } from 'node:module';const require = __createRequire(import.meta.url);";

// Zod's translations are 300 KB that every start would have to parse. Its English is imported by itself.
const withoutLocales = {
  name: 'without-locales',
  setup: (builder) =>
    builder.onLoad({ filter: /zod[\\/]v4[\\/]locales[\\/]index\.js$/ }, () => ({ contents: 'export {}' })),
};

const planApart = {
  name: 'plan-apart',
  setup: (builder) =>
    builder.onResolve({ filter: /^\.\/plan-only\.ts$/ }, () => ({ path: './plan-only.js', external: true })),
};

/** Each inner list is one build, whose entries share chunks. */
const BUILDS = {
  cli: [['cli/main.ts'], ['cli/plan-only.ts']],
  functions: [['functions/main.ts', 'functions/register.ts']],
  forwarder: [['forwarder/main.ts']],
};

function bundle(entryPoints, outdir) {
  return build({
    absWorkingDir: root,
    entryPoints,
    outdir,
    bundle: true,
    // Each dynamic import becomes its own chunk, so a command loads only the SDKs that it uses.
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    mainFields: ['module', 'main'],
    minifyWhitespace: true,
    // The Functions host supplies this module.
    external: ['@azure/functions-core'],
    banner: { js: banner },
    plugins: [withoutLocales, planApart],
    logLevel: 'warning',
  });
}

await Promise.all(
  programs.map(async (program) => {
    const outdir = join(values.out, program);
    await rm(outdir, { recursive: true, force: true });
    for (const entryPoints of BUILDS[program]) await bundle(entryPoints, outdir);
    // The forwarder's folder is the whole of its image.
    if (program === 'forwarder') await writeFile(join(outdir, 'package.json'), '{ "type": "module" }\n');
  }),
);
