import { toError } from '../../../shared/adapters/kubernetes/errors.ts';
import type { ResourceKind } from '../../../shared/api/kinds.ts';
import type { Labels, Requirement, Selector } from '../../../shared/domain/model/pod-shape.ts';
import type { LabelSelector, Stored } from '../objects.ts';
import { isLabelKey, isLabelValue } from './validation.ts';

const SELECTABLE_FIELDS: Record<string, string[]> = {
  certificatesigningrequests: ['spec.signerName'],
  pods: ['spec.nodeName', 'spec.schedulerName', 'status.phase', 'status.nominatedNodeName'],
  secrets: ['type'],
  namespaces: ['status.phase'],
  events: ['reason', 'type', ...['kind', 'name', 'namespace', 'uid'].map((field) => `involvedObject.${field}`)],
};

function toRequirements(labels: Labels = {}): Selector {
  return Object.entries(labels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
}

export function toSelector(selector: LabelSelector | undefined): Selector | undefined {
  return selector ? [...toRequirements(selector.matchLabels), ...(selector.matchExpressions ?? [])] : undefined;
}

function parseRequirement(text: string): Requirement {
  const [, setKey, setOperator, list = ''] = /^(\S+)\s+(in|notin)\s*\((.*)\)$/.exec(text) ?? [];
  if (setKey) {
    const values = list.split(',').map((value) => value.trim());
    return { key: setKey, operator: setOperator === 'in' ? 'In' : 'NotIn', values };
  }
  const [, key, sign, value = ''] = /^([^\s!=]+)\s*(!=|==?)\s*(.*)$/.exec(text) ?? [];
  if (key) return { key, operator: sign === '!=' ? 'NotIn' : 'In', values: [value] };
  return text.startsWith('!')
    ? { key: text.slice(1).trim(), operator: 'DoesNotExist' }
    : { key: text, operator: 'Exists' };
}

export function parseLabelSelector(kind: ResourceKind, text = ''): Selector {
  if (text.trim() === '') return [];
  return text.split(/,(?![^(]*\))/).map((part) => {
    const requirement = parseRequirement(part.trim());
    if (isLabelKey(requirement.key) && (requirement.values ?? []).every(isLabelValue)) return requirement;
    throw toError(`list ${kind.plural}`, 400, `unable to parse requirement: ${part}`);
  });
}

export interface FieldTest {
  field: string;
  path: string[];
  equal: boolean;
  value: string;
}

export function parseFieldSelector(kind: ResourceKind, text = ''): FieldTest[] {
  const selectable = ['metadata.name', 'metadata.namespace', ...(SELECTABLE_FIELDS[kind.plural] ?? [])];
  const parts = text.split(',').filter((part) => part !== '');
  return parts.map((part) => {
    const [, field = part, sign, value = ''] = /^([^!=]+)(!=|==?)(.*)$/.exec(part) ?? [];
    if (sign && selectable.includes(field)) return { field, path: field.split('.'), equal: sign !== '!=', value };
    throw toError(`list ${kind.plural}`, 400, `field label not supported: ${field}`);
  });
}

export function passesFieldTest(object: Stored, { path, equal, value }: FieldTest): boolean {
  let found: unknown = object;
  for (const step of path) found = (found as Record<string, unknown> | undefined)?.[step];
  return ((found ?? '') === value) === equal;
}
