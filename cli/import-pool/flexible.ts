import { AzureLabel } from '../../shared/api/azure-labels.ts';
import { Label } from '../../shared/api/labels.ts';
import { parseSizeName } from '../../shared/domain/catalogue/size-rules.ts';
import type { Requirement } from '../../shared/domain/model/pod-shape.ts';

const GENERAL_FAMILIES = ['D', 'E', 'F'];
/** Before v3, the number in a D size's name is a rank and not its vCPUs. */
const RANKED_VCPUS: Record<number, number> = { 3: 4, 4: 8, 5: 16, 11: 2, 12: 4, 13: 8, 14: 16, 15: 20 };
const WIDEST = 4;

/** AKS reports a size as it was typed, such as `standard_nc4as_t4_v3`, but a node's label has Azure's spelling. */
export function canonicalSize(typed: string): string {
  const [size = '', ...rest] = typed
    .trim()
    .toLowerCase()
    .replace(/^standard_/, '')
    .split('_');
  const suffixes = rest.map((part) =>
    part === 'promo' ? 'Promo' : /^(v\d|cc|xl)$/.test(part) ? part : part.toUpperCase(),
  );
  return ['Standard', size.replace(/^[a-z]+/, (letters) => letters.toUpperCase()), ...suffixes].join('_');
}

/**
 * Sizes that can stand in for one: the same architecture, purpose and GPU, no older, and up to four times its vCPUs.
 * Undefined when the name is not a size's.
 */
export function comparableSizes(size: string): { requirements: Requirement[]; vcpus: number } | undefined {
  const name = parseSizeName(size);
  if (!name) return undefined;
  const { family, version, accelerator } = name;
  const [, number = '', features = ''] = /(\d+)(?:-\d+)?([a-z]*)/.exec(size) ?? [];
  const vcpus = (family === 'D' && Number(version) < 3 && RANKED_VCPUS[Number(number)]) || Number(number);
  const is = (key: string, ...values: string[]): Requirement => ({ key, operator: 'In', values });
  // Burstable sizes may give way to steady ones, but never the reverse.
  const families = 'ABDEF'.includes(family) ? [...new Set([family, ...GENERAL_FAMILIES])].sort() : [family];
  const requirements: Requirement[] = [
    is(Label.arch, features.includes('p') ? 'arm64' : 'amd64'),
    is(AzureLabel.family, ...families),
    { key: AzureLabel.version, operator: 'Gt', values: [String(Number(version) - 1)] },
    { key: AzureLabel.cpu, operator: 'Lt', values: [String(vcpus * WIDEST + 1)] },
  ];
  if (/s/i.test(name.series.slice(1))) requirements.push(is(AzureLabel.premiumStorage, 'true'));
  if (family === 'N')
    requirements.push(accelerator ? is(AzureLabel.gpuName, accelerator) : is(AzureLabel.series, name.series));
  return { requirements, vcpus };
}
