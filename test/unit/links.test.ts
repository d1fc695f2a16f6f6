import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const prose = (path: string) => read(path).replace(/^ *```.*?^ *```/gms, '');

const filesIn = (folders: string[], name: RegExp) =>
  folders
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((file) => join(folder, file)))
    .filter((path) => name.test(path));

const DOCS = filesIn(['docs'], /\.md$/);
const SOURCES = filesIn(
  ['cli', 'examples', 'forwarder', 'functions', 'infra', 'local', 'scripts', 'shared'],
  /\.(ts|mjs|sh|json|yaml|tpl|txt|bicep|bicepparam)$/,
);

/** As GitHub makes a heading's anchor. */
const anchorOf = (heading: string) =>
  heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, '')
    .replaceAll(' ', '-');

function isBroken(target: string): boolean {
  const [path, anchor] = target.split('#');
  if (!existsSync(join(ROOT, path))) return true;
  const headings = () => [...prose(path).matchAll(/^#+ (.*)/gm)].map(([, heading]) => anchorOf(heading));
  return anchor !== undefined && !headings().includes(anchor);
}

/** From the repository's root. Links to other sites are left out. */
const linksIn = (page: string) =>
  [...prose(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) =>
    link.startsWith('#') ? page + link : join(dirname(page), link),
  );

/** `docs/page.md`, `docs/page.md#anchor` or `"Heading" in docs/page.md`. */
const mentionsIn = (source: string) =>
  [...read(source).matchAll(/(?:"([^"\n]+)" in )?(?<![\w/-])(docs\/[\w/-]+\.md(?:#[\w-]+)?)/g)].map(
    ([, heading, page]) => (heading ? `${page}#${anchorOf(heading)}` : page),
  );

const brokenIn = (files: string[], targetsIn: (file: string) => string[]) =>
  files.flatMap((file) =>
    targetsIn(file)
      .filter(isBroken)
      .map((target) => `${file}: ${target}`),
  );

it('tells a missing page or heading from one that exists', () => {
  const targets = ['README.md#try-it', 'README.md#no-such-heading', 'docs/no-such-page.md'];
  expect(targets.map(isBroken)).toEqual([false, true, true]);
});

it('has no broken link in the manual', () => {
  expect(brokenIn(['README.md', 'CHANGELOG.md', ...DOCS], linksIn)).toEqual([]);
});

it('links every page from the README', () => {
  expect(linksIn('README.md')).toEqual(expect.arrayContaining(DOCS));
});

it('names only pages and headings that exist, in messages, templates and comments', () => {
  expect(SOURCES.flatMap(mentionsIn)).toContain('docs/runbooks.md#silent-forwarder');
  expect(brokenIn(SOURCES, mentionsIn)).toEqual([]);
});
