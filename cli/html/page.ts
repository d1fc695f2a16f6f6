// One file with no script and nothing to fetch. Users' text enters it only as text nodes.

import { parseHTML } from 'linkedom';
import { printable } from '../output.ts';

export const { document } = parseHTML('<!doctype html><html><body></body></html>');

export interface Markup {
  outerHTML: string;
}
export type Content = Markup | string | false | undefined | readonly Content[];

const POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const STYLE = `
body { font: 16px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 860px; margin: 0 auto; padding: 24px 16px; overflow-wrap: anywhere; print-color-adjust: exact }
h1 { font-size: 1.7rem; line-height: 1.2; margin: 0 0 .5rem; text-wrap: balance }
h2 { font-size: 1.15rem; margin: 2rem 0 .4rem; break-after: avoid }
h3 { font-size: .95rem; margin: 1rem 0 0; break-after: avoid }
p { margin: .3rem 0 }
h1 + p { font-size: 1.2rem }
.quiet { color: #596473; font-size: .875rem }
.caution { border-left: 4px solid #c77700; background: #fff6e5; padding: .4rem .7rem; margin: .5rem 0 }
table { border-collapse: collapse; width: 100%; font-size: .9rem; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .25rem .4rem; border-bottom: 1px solid #e1e5ea }
.figure { text-align: right; white-space: nowrap; width: 1% }
tr, figure { break-inside: avoid }
figure { margin: .5rem 0 }
figure svg { display: block; width: 100%; height: auto; font-size: 12px }
.narrow { display: none }
@media screen and (max-width: 600px) { .wide { display: none } .narrow { display: block } h1 { font-size: 1.35rem } h1 + p { font-size: 1.05rem } table { font-size: .75rem } th, td { padding: .25rem } }
`;

/** `name` is a tag, or a tag and a class, as in `p.quiet`. */
export function element(name: string, ...content: Content[]): Markup {
  const [tag = '', className] = name.split('.');
  const made = document.createElement(tag);
  if (className) made.className = className;
  const add = (item: Content): void => {
    if (Array.isArray(item)) item.forEach(add);
    else if (typeof item === 'string') made.append(document.createTextNode(printable(item)));
    else if (item) made.append(item);
  };
  add(content);
  return made;
}

export function paragraphs(sentences: readonly string[], name = 'p'): Markup[] {
  return sentences.map((sentence) => element(name, sentence));
}

/** `figures` holds the places of the columns that are set to the right. */
export function table(
  headings: readonly string[],
  rows: readonly (readonly string[])[],
  figures: readonly number[],
): Markup {
  const row = (tag: string, cells: readonly string[]): Markup =>
    element(
      'tr',
      cells.map((cell, at) => element(figures.includes(at) ? `${tag}.figure` : tag, cell)),
    );
  return element(
    'table',
    element('thead', row('th', headings)),
    element(
      'tbody',
      rows.map((cells) => row('td', cells)),
    ),
  );
}

interface Page {
  command: 'report' | 'plan' | 'local';
  /** The first sentence is the heading. */
  answer: readonly string[];
  cautions: readonly string[];
  sections: Content;
  notices: readonly string[];
}

export function page({ command, answer: [heading, ...rest], cautions, sections, notices }: Page): string {
  const main = element(
    'main',
    element('h1', heading),
    paragraphs(rest),
    paragraphs(cautions, 'p.caution'),
    sections,
    element('h2', 'Notes'),
    paragraphs(
      [
        ...notices.filter((notice) => !cautions.includes(notice)),
        `Made by joiner ${command} on ${new Date().toISOString().slice(0, 10)}. A month is 730 hours.`,
      ],
      'p.quiet',
    ),
  );
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${POLICY}"><link rel="icon" href="data:,">
<title>joiner ${command}</title><style>${STYLE}</style></head>
<body>${main.outerHTML}</body></html>
`;
}
