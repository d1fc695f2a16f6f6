import { pathToFileURL } from 'node:url';
import { type Browser, chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { chromiumOrSkip } from '../support/tools.ts';
import { deployment, fileOf, podSpec } from '../unit/input/harness.ts';
import { podOf, run, sized } from '../unit/report/harness.ts';

const found = chromiumOrSkip();
const MARKUP = '</text></svg><img src=x onerror=alert(1)>&amp;"';

describe.runIf(found)('-o html, in Chromium', () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({
      ...found,
      args: ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND'],
    });
  });
  afterAll(() => browser?.close());

  /** Gives the page's text, once it has been checked on a desk, on a phone and in print. */
  async function open(command: string, objects: object[], ...flags: string[]) {
    const { stdout, stderr } = await run(command, objects, ['-o', 'html', ...flags]);
    expect(stdout, stderr).toMatch(/^<!doctype html>/);
    const url = pathToFileURL(fileOf('page.html', stdout)).href;
    const page = await browser.newPage({ offline: true });
    const [errors, requests] = [[], []];
    page.on('console', (message) => errors.push(message.text()));
    page.on('pageerror', (error) => errors.push(error.message));
    page.on('request', (request) => requests.push(request.url()));
    await page.goto(url);
    const figures = await page.locator('figure').count();
    for (const [width, media] of [
      [360, 'screen'],
      [700, 'print'],
      [1200, 'screen'],
    ] as const) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ media });
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
      expect(await page.locator('svg:visible').count()).toBe(figures);
    }
    expect(await page.locator('img, script').count()).toBe(0);
    expect({ errors, requests }).toEqual({ errors: [], requests: [url] });
    const [heading, text] = [await page.innerText('h1'), await page.textContent('main')];
    await page.close();
    return { heading, text, figures, bytes: stdout.length };
  }

  it('shows a report, in which names stay text', async () => {
    const pods = [
      podOf('web', 1, 'a', { labels: { team: MARKUP } }),
      podOf('db', 1, 'a', { spec: { nodeSelector: { pool: MARKUP } } }),
    ];
    const page = await open('report', [sized('a', 8, { agentpool: MARKUP }), ...pods], '--by', 'label:team');
    expect(page).toMatchObject({ heading: 'Today: $292.00 a month for 1 node.', figures: 2 });
    expect(page.text).toContain(`default/db selects pool=${MARKUP}`);
  });

  it('shows a plan of 5,000 nodes in a small page', async () => {
    const page = await open('plan', [deployment('web', 5000, podSpec({ cpu: 7, memory: '1Gi' }))]);
    expect(page).toMatchObject({ heading: '5,000 new nodes for 5,000 pods: $1,460,000.00 a month.', figures: 2 });
    expect(page.bytes).toBeLessThan(100_000);
  });

  it('shows a local run with its timeline', async () => {
    const page = await open('local', [deployment('web', 3)]);
    expect(page).toMatchObject({ heading: expect.stringContaining('3 pods running on 1 node'), figures: 6 });
    expect(page.text).toContain('EvictionsNone.');
  });
});
