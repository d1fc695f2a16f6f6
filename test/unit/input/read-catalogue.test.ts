import { describe, expect, it } from 'vitest';
import { readCatalogue } from '../../../cli/input/read-catalogue.ts';
import { fileOf, price, problemsOf, sku } from './harness.ts';

const skus = [sku(2), sku(4)];
const pages = [
  { Items: [price(2)], NextPageLink: 'next' },
  { Items: [price(4)], NextPageLink: null },
];
const clean = { skus, prices: [price(2), price(4)], currency: 'USD', location: 'westeurope', notices: [] };
const read = (skuFile, priceFiles, location = undefined) =>
  readCatalogue({
    skus: fileOf('skus.json', skuFile),
    prices: priceFiles.map((file) => fileOf('prices.json', file)),
    location,
  });

describe('the catalogue', () => {
  it.each([
    ['one page', [{ Items: clean.prices }]],
    ['an array of pages', [pages]],
    ['concatenated pages', [pages.map((page) => JSON.stringify(page)).join('')]],
    ['several files', pages],
    ['bare items', [clean.prices]],
  ])('reads prices from %s', async (_, files) => {
    expect(await read(skus, files)).toEqual(clean);
  });

  it('reads the REST response, and leaves out other resources and regions', async () => {
    const value = [
      { resourceType: 'disks', name: 'Premium_LRS', locations: ['westeurope'] },
      ...skus,
      sku(8, 'eastus'),
    ];
    expect(await read({ value }, pages)).toEqual(clean);
  });

  it('takes a region by its display name', async () => {
    const catalogue = await read([...skus, sku(8, 'EastUS')], [...pages, [price(8, 'eastus')]], 'East US');
    expect(catalogue).toMatchObject({ location: 'eastus', skus: [sku(8, 'EastUS')], prices: [price(8, 'eastus')] });
  });

  it.each([
    [
      'a region that the files lack',
      skus,
      pages,
      'eastus',
      /nothing for eastus: --skus holds westeurope; --prices holds westeurope/,
    ],
    [
      'several regions',
      [sku(2), sku(2, 'eastus')],
      [[price(2), price(2, 'eastus')]],
      undefined,
      /several regions.*--location/,
    ],
    ['files of different regions', [sku(2, 'eastus')], pages, undefined, /no region in common/],
    ['swapped files', pages[0], [skus], undefined, /^skus.json:1: --skus takes/],
    ['an empty list', [], pages, undefined, /holds no VM size/],
    [
      'two currencies',
      skus,
      [[{ ...price(2), currencyCode: 'EUR' }, price(4)]],
      undefined,
      /^--prices mixes EUR and USD/,
    ],
    [
      'a decimal comma',
      skus,
      [[{ ...price(2), retailPrice: '0,1' }]],
      undefined,
      /^prices.json:5: retailPrice: must be a number/,
    ],
  ])('refuses %s', async (_, skuFile, priceFiles, location, message) => {
    expect((await problemsOf(read(skuFile, priceFiles, location)))[0]).toMatch(message);
  });

  it('says when the last pages are missing', async () => {
    expect((await read(skus, [pages[0]])).notices).toEqual([expect.stringContaining('last pages are missing')]);
  });

  it('falls back to the sample, and says so', async () => {
    const catalogue = await readCatalogue({ location: 'North Europe' });
    expect(catalogue.prices[0]).toMatchObject({ armRegionName: 'northeurope' });
    expect(catalogue.notices).toEqual([
      expect.stringContaining('built-in sample of VM sizes and prices for northeurope'),
    ]);
  });
});
