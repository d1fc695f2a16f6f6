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

const COMMON = {
  absWorkingDir: root,
  bundle: true,
  platform: 'node',
  target: 'node20',
  mainFields: ['module', 'main'],
  minifyWhitespace: true,
  plugins: [withoutLocales],
  logLevel: 'warning',
};

const planApart = {
  name: 'plan-apart',
  setup: (builder) =>
    builder.onResolve({ filter: /^\.\/plan-only\.ts$/ }, () => ({ path: './plan-only.js', external: true })),
};

/**
 * Few plans need CEL or a scheduler's YAML, and neither is called where it could be awaited. So in `joiner plan` these
 * functions are files of their own, which are read at the first call.
 */
const READ_ON_FIRST_CALL = [
  { name: 'device-selectors', filter: /\/device-selectors\.ts$/, functions: ['selects', 'workOf'] },
  { name: 'yaml', filter: /^yaml$/, functions: ['parse'], importer: 'scheduler-config.ts' },
];

const readOnFirstCall = {
  name: 'read-on-first-call',
  setup(builder) {
    for (const { name, filter, functions, importer: only = '' } of READ_ON_FIRST_CALL) {
      const file = `./${name}.cjs`;
      builder.onResolve({ filter }, ({ path, importer, resolveDir }) => {
        return importer.endsWith(only) ? { path: name, namespace: name, pluginData: { path, resolveDir } } : undefined;
      });
      builder.onResolve({ filter: /\.cjs$/, namespace: name }, ({ path }) => ({ path, external: true }));
      builder.onLoad({ filter: /./, namespace: name }, async ({ pluginData: { path, resolveDir } }) => {
        const stdin = { contents: `export { ${functions} } from '${path}';`, resolveDir };
        await build({ ...COMMON, stdin, format: 'cjs', outfile: join(builder.initialOptions.outdir, file) });
        const stubs = functions.map(
          (each) => `export const ${each} = (...args) => require('${file}').${each}(...args);`,
        );
        return { contents: stubs.join('\n') };
      });
    }
  },
};

/** The entries of one build share chunks. */
const BUILDS = {
  cli: [
    { entryPoints: ['cli/main.ts'], plugins: [planApart] },
    { entryPoints: ['cli/plan-only.ts'], plugins: [readOnFirstCall] },
  ],
  functions: [{ entryPoints: ['functions/main.ts', 'functions/register.ts'] }],
  forwarder: [{ entryPoints: ['forwarder/main.ts'] }],
};

await Promise.all(
  programs.map(async (program) => {
    const outdir = join(values.out, program);
    await rm(outdir, { recursive: true, force: true });
    for (const { entryPoints, plugins = [] } of BUILDS[program]) {
      await build({
        ...COMMON,
        entryPoints,
        outdir,
        // Each dynamic import becomes its own chunk, so a command loads only the SDKs that it uses.
        splitting: true,
        format: 'esm',
        // The Functions host supplies this module.
        external: ['@azure/functions-core'],
        banner: { js: banner },
        plugins: [withoutLocales, ...plugins],
      });
    }
    // The forwarder's folder is the whole of its image.
    if (program === 'forwarder') await writeFile(join(outdir, 'package.json'), '{ "type": "module" }\n');
  }),
);
