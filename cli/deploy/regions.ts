import { z } from 'zod';
import { InputError, LastingError } from '../../shared/base/errors.ts';
import { normalizeLocation } from '../../shared/base/location.ts';
import { nameOf } from '../../shared/base/resource-id.ts';
import { quote } from '../quote.ts';
import type { Blueprint } from './blueprint.ts';
import { type OwnGroup, readOwnGroup } from './own-resources.ts';
import { argv, CommandError, type Shell } from './shell.ts';

/** The first when the region has no room, and the second for the account that the first leaves behind. */
const COSMOS_REFUSED = /experiencing high demand|is in a failed provisioning state/;

const region = z.string().transform(normalizeLocation);
const flexRegionsSchema = z.array(z.object({ name: region }));
const cosmosRegionsSchema = z.array(
  z.object({
    name: region,
    properties: z.object({ isSubscriptionRegionAccessAllowedForRegular: z.boolean().nullish() }).nullish(),
  }),
);

function deleteCosmos({ choices, options }: Blueprint, id: string): string {
  const flags = { subscription: options.azure.subscriptionId, 'resource-group': choices.resourceGroup };
  return quote(argv('az', 'cosmosdb delete', { ...flags, name: nameOf(id) }));
}

async function* functionsProblems(shell: Shell, blueprint: Blueprint, { bus, app }: OwnGroup): AsyncGenerator<string> {
  const { choices, options, regions } = blueprint;
  const madeIn = region.safeParse((app ?? bus)?.location).data;
  if (madeIn && madeIn !== regions.joiner) {
    yield `--joiner-location: Joiner's resources are in ${madeIn}, and cannot move. Uninstall, and delete ${choices.resourceGroup}, first`;
    return;
  }
  if (!app) {
    const flags = { subscription: options.azure.subscriptionId, output: 'json' };
    const list = argv('az', 'functionapp list-flexconsumption-locations', flags);
    const offered = (await shell.read(list, flexRegionsSchema, [{ name: regions.joiner }])).map(({ name }) => name);
    if (!offered.includes(regions.joiner)) {
      yield `--joiner-location: ${regions.joiner} has no Flex Consumption. These have: ${offered.sort().join(', ')}`;
    }
  }
  if (choices.functionsSubnet) {
    const show = argv('az', 'network vnet show', {
      ids: choices.functionsSubnet.split('/', 9).join('/'),
      output: 'json',
    });
    const { location } = await shell.read(show, z.object({ location: region }), { location: regions.joiner });
    if (location !== regions.joiner) {
      yield `--functions-subnet: it is in ${location}, and the functions in ${regions.joiner}. Use a subnet there, or --joiner-location`;
    }
  }
}

async function* cosmosProblems(shell: Shell, blueprint: Blueprint, { cosmos, app }: OwnGroup): AsyncGenerator<string> {
  const { options, regions } = blueprint;
  if (cosmos) {
    const madeIn = region.safeParse(cosmos.location).data;
    const advice = app ? '' : `. No functions use it, so you may delete it: ${deleteCosmos(blueprint, cosmos.id)}`;
    if (madeIn !== regions.cosmos) yield `--cosmos-location: the account is in ${madeIn}, and cannot move${advice}`;
    return;
  }
  const list = argv('az', 'cosmosdb locations list', { subscription: options.azure.subscriptionId, output: 'json' });
  const open = (await shell.read(list, cosmosRegionsSchema, [{ name: regions.cosmos }]))
    .filter(({ properties }) => properties?.isSubscriptionRegionAccessAllowedForRegular !== false)
    .map(({ name }) => name);
  if (!open.includes(regions.cosmos)) {
    yield `--cosmos-location: ${regions.cosmos} takes no new Cosmos DB account from this subscription. These do: ${open.sort().join(', ')}`;
  }
}

/** Only what is still to be made needs an open region: one that has closed since keeps serving. */
export async function checkRegions(shell: Shell, blueprint: Blueprint, group: OwnGroup): Promise<void> {
  const problems: string[] = [];
  for await (const problem of functionsProblems(shell, blueprint, group)) problems.push(problem);
  for await (const problem of cosmosProblems(shell, blueprint, group)) problems.push(problem);
  if (problems.length > 0) throw new InputError(problems);
}

/** A region can be listed as open and still refuse. Running the same command again does not help then. */
export async function explainCosmosRefusal(shell: Shell, blueprint: Blueprint, error: unknown): Promise<never> {
  if (!(error instanceof CommandError && COSMOS_REFUSED.test(error.stderr))) throw error;
  const { choices, options, regions } = blueprint;
  const { cosmos, app } = await readOwnGroup(shell, options.azure.subscriptionId, choices.resourceGroup);
  // With functions, the account holds their records.
  if (app) throw error;
  const lines = [error.message, `Cosmos DB could not make an account in ${regions.cosmos}.`];
  if (cosmos) lines.push(`Delete what it left: ${deleteCosmos(blueprint, cosmos.id)}`);
  lines.push('Then run joiner deploy again, with --cosmos-location and a region nearby.');
  throw new LastingError('CosmosRegionClosed', lines.join('\n'));
}
