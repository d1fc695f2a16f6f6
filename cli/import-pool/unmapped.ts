import { isRecord, type Path } from '../input/source.ts';
import { fieldsAt } from '../input/suggest.ts';
import { agentPoolSchema, type PoolSettings } from './agent-pool.ts';

/** A setting of the old pool that the new one does not have. */
export interface Unmapped {
  setting: string;
  value?: unknown;
  advice: string;
}

/** What names the pool or reports on it, and so configures nothing. Keys here and below are in lower case. */
const NOT_SETTINGS = new Set(
  ['id', 'name', 'azurename', 'type', 'typepropertiestype', 'resourcegroup', 'owner', 'operatorspec', 'originalversion']
    .concat(['etag', 'systemdata', 'provisioningstate', 'status', 'currentorchestratorversion', 'nodeimageversion'])
    .concat(['virtualmachinenodesstatus', 'localdnsprofile.state']),
);

/** Values at which a setting asks for nothing that Joiner's nodes lack. */
const NEUTRAL = new Map<string, unknown>([
  ['kubeletdisktype', 'os'],
  ['workloadruntime', 'ocicontainer'],
  ['scaledownmode', 'delete'],
  ['scalesetevictionpolicy', 'delete'],
  ['spotmaxprice', -1],
  ['mincount', 0],
  ['powerstate.code', 'running'],
  ['securityprofile.sshaccess', 'localuser'],
]);

const ADVICE = new Map([
  ['mincount', 'Joiner keeps no idle nodes. To keep spare room, add a CapacityBuffer'],
  ['spotmaxprice', 'spot VMs cost at most the on-demand price, and are never evicted for price'],
  ['osdisktype', 'the OS disk is ephemeral where it fits on the host, unless the class has osDiskType: Managed'],
  ['scaledownmode', 'VMs are deleted, never deallocated'],
  ['scalesetevictionpolicy', 'evicted VMs are deleted, never deallocated'],
  ['orchestratorversion', "nodes follow the control plane's version"],
  ['upgradesettings', "the nearest is the NodePool's spec.disruption.budgets"],
  ['powerstate', 'a NodePool cannot be stopped. A limit of 0 nodes keeps it from growing'],
]);

function isBlank(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return value === undefined || value === false || value === '';
}

function leftOver(value: unknown, path: Path): Unmapped[] {
  const setting = path.join('.');
  const key = setting.toLowerCase();
  if (NOT_SETTINGS.has(key) || isBlank(value)) return [];
  if (isRecord(value)) {
    const mapped = fieldsAt(agentPoolSchema, path);
    return Object.entries(value).flatMap(([field, inner]) => {
      const isWhollyMapped =
        mapped.includes(field) &&
        (field === 'vnetSubnetReference' || fieldsAt(agentPoolSchema, [...path, field]).length === 0);
      return isWhollyMapped ? [] : leftOver(inner, [...path, field]);
    });
  }
  if (NEUTRAL.get(key) === (typeof value === 'string' ? value.toLowerCase() : value)) return [];
  return [{ setting, value, advice: ADVICE.get(String(path[0]).toLowerCase()) ?? 'Joiner has no equivalent' }];
}

/** Every setting that the mapping does not read, so that one which Azure adds later is listed too. */
export function unreadSettings(settings: PoolSettings): Unmapped[] {
  return leftOver(settings, []);
}
