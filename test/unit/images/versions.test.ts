import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { nodeClassSchema } from '../../../shared/api/node-class.ts';
import { DAY } from '../../../shared/base/time.ts';
import { imageRequestOf } from '../../../shared/domain/catalogue/images/image-request.ts';
import { chooseVersion, compareVersions } from '../../../shared/domain/catalogue/images/versions.ts';
import { aksClass } from '../api/records.ts';

const NOW = Date.UTC(2026, 0, 10);
const named = (...names: string[]) => names.map((name) => ({ name }));

describe('AKS images', () => {
  const trusted = { security: { trustedLaunch: { secureBoot: true } } };
  const fips = { fipsMode: 'FIPS' };
  const azureLinux = { imageFamily: 'AzureLinux' };

  it.each([
    [{}, '1.33.9', '2204gen2containerd 2204containerd 2204gen2arm64containerd'],
    [{}, '1.34.0', '2404gen2containerd 2404containerd 2404gen2arm64containerd'],
    [{ imageFamily: 'Ubuntu2204' }, '1.34.0', '2204gen2containerd 2204containerd 2204gen2arm64containerd'],
    [trusted, '1.34.0', '2204gen2TLcontainerd'],
    [{ ...trusted, imageFamily: 'Ubuntu2404' }, '1.33.0', '2404gen2TLcontainerd'],
    [fips, '1.34.0', '2004gen2fipscontainerd 2004fipscontainerd'],
    [{ ...fips, ...trusted }, '1.34.0', '2204gen2fipsTLcontainerd'],
    [azureLinux, '1.31.5', 'V3gen2 V3 V3gen2arm64'],
    [{ ...azureLinux, ...trusted }, '1.32.0', 'V3gen2TL'],
    [fips, '1.35.0', '2204gen2fipscontainerd 2204fipscontainerd'],
    [{ ...azureLinux, ...fips }, '1.32.0', 'V3gen2fips V3fips V3gen2arm64fips'],
  ])('for %j on %s are %s', (spec, version, definitions) => {
    const { candidates } = imageRequestOf(nodeClassSchema.parse(aksClass(spec)), version);
    expect(candidates.map(({ source }) => 'definition' in source && source.definition).join(' ')).toBe(definitions);
  });
});

describe('versions', () => {
  it('compare by number, then length, and text is never newer', () => {
    expect(['1.10', '1.9.0', 'next', '1.9'].sort(compareVersions)).toEqual(['next', '1.9', '1.9.0', '1.10']);
  });

  it('order as their zero-padded text does', () => {
    const segments = fc.array(fc.nat(12), { minLength: 1, maxLength: 4 });
    const padded = (version: number[]) => version.map((segment) => String(segment).padStart(2, '0')).join('');
    const agrees = (a: number[], b: number[]) =>
      compareVersions(a.join('.'), b.join('.')) > 0 === padded(a) > padded(b);
    fc.assert(fc.property(segments, segments, agrees), { seed: 1 });
  });

  it('respect excludeFromLatest, unless pinned', () => {
    const versions = [{ name: '1.0.0' }, { name: '2.0.0', excludeFromLatest: true }];
    expect([{}, { pin: '2.0.0' }, { pin: '3.0.0' }].map((policy) => chooseVersion(versions, policy, NOW))).toEqual([
      '1.0.0',
      '2.0.0',
      undefined,
    ]);
  });

  it('go by date of publication where asked', () => {
    const versions = [
      { name: '1.0.1', publishedAt: 2 },
      { name: '2.0.0', publishedAt: 1 },
    ];
    expect([chooseVersion(versions, {}, NOW, 'date'), chooseVersion(versions, {}, NOW)]).toEqual(['1.0.1', '2.0.0']);
  });

  it('take their age from their name when no date is listed', () => {
    const aged = (...names: string[]) => chooseVersion(named(...names), { minAge: 7 * DAY }, NOW);
    expect(aged('202512.18.0', '202601.02.0', '202601.03.0')).toBe('202601.02.0');
    expect(aged('24.04.202512180', '24.04.202601080')).toBe('24.04.202512180');
    expect(aged('1.0.0')).toBeUndefined();
  });
});
