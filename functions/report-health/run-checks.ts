import { SECOND } from '../../shared/base/time.ts';
import type { Services } from '../../shared/services/services.ts';
import { type Check, check, type Finding, failed, skipped } from '../../shared/telemetry/health.ts';
import { checkArmPermissions } from './arm-permissions.ts';
import { checkDiscovery, checkLockdown, checkQuota, checkSubnets } from './azure-checks.ts';
import { checkApiServer, checkClasses, checkCrds, checkPools } from './cluster-checks.ts';
import { checkKubernetesPermissions } from './kubernetes-permissions.ts';
import { checkCosmos, checkKeyVault, checkServiceBus } from './service-checks.ts';
import type { Stored } from './stored.ts';
import { readStored } from './stored.ts';

/** A firewall often answers nothing. Three of these in a row still fit in the host's 230 s. */
const PATIENCE = 45 * SECOND;

const REDEPLOY = 'Run joiner deploy again, and allow ten minutes for a new role to take effect.';
const RETRY = 'Fix the failures above, or try again if Azure was only busy.';
const REACH =
  'A private API server needs joiner deploy --functions-subnet, and DNS for its name. Authorised IP ranges need ' +
  '--fixed-egress, with its address allowed. After a 401, check CLUSTER_AUTH and its credential.';

/** Everything that depends on the functions' own identity and network. It never throws. */
export async function runChecks(services: Services): Promise<Check[]> {
  const { clock, options } = services;

  async function run(name: string, fix: string, look: () => Promise<Finding>, needs: Check[] = []): Promise<Check> {
    const lacking = needs.find(({ status }) => status !== 'ok');
    if (lacking) return { name, ...skipped(`It needs the check "${lacking.name}" to pass.`) };
    const done = new AbortController();
    const timeout = clock
      .sleep(PATIENCE, done.signal)
      .then(() => ({ name, ...failed(`No answer came in ${PATIENCE / SECOND} s.`, fix) }));
    return Promise.race([check(name, fix, look), timeout]).finally(() => done.abort());
  }

  let stored: Stored = { resolved: [], classes: [] };
  const [cosmos, bus, settings] = await Promise.all([
    run('cosmos', `The functions need Cosmos DB Built-in Data Contributor. ${REDEPLOY}`, async () => {
      stored = await readStored(services);
      return checkCosmos(services);
    }),
    run('service-bus', `The functions need Service Bus Data Sender. ${REDEPLOY}`, () => checkServiceBus(services)),
    run('cluster-settings', `Check the cluster's name and group. ${REDEPLOY}`, () => checkDiscovery(services)),
  ]);
  const [vault, api] = await Promise.all([
    run('key-vault', `The functions need Key Vault Secrets User. ${REDEPLOY}`, () => checkKeyVault(services, stored)),
    run('api-server', REACH, () => checkApiServer(services), [settings]),
  ]);
  const always = [run('kubernetes-permissions', REDEPLOY, () => checkKubernetesPermissions(services), [api])];
  const forNodes = (): Promise<Check>[] => [
    run('crds', RETRY, () => checkCrds(services), [api]),
    run('azure-permissions', REDEPLOY, () => checkArmPermissions(services, stored), [settings]),
    run('node-group-lockdown', RETRY, () => checkLockdown(services), [settings]),
    run('quota', RETRY, () => checkQuota(services), [settings]),
    run('subnets', RETRY, () => checkSubnets(services, stored), [settings]),
    run('classes', RETRY, async () => checkClasses(stored), [cosmos]),
    run('pools', RETRY, async () => checkPools(stored), [cosmos]),
  ];
  const rest = await Promise.all([...always, ...(options.mode === 'adoption-only' ? [] : forNodes())]);
  return [cosmos, bus, settings, vault, api, ...rest];
}
