import type { Readable } from 'node:stream';
import { z } from 'zod';
import { InputError } from '../../shared/base/errors.ts';
import { normalizeLocation } from '../../shared/base/location.ts';
import { conform } from '../input/conform.ts';
import { filesAt } from '../input/files.ts';
import { readDocuments } from '../input/read-documents.ts';
import { collecting, isRecord, itemsOf, type Path, partOf, placeOf, type Source, valueAt } from '../input/source.ts';
import { fieldsAt } from '../input/suggest.ts';
import { type AgentPool, agentPoolSchema } from './agent-pool.ts';

export interface AgentPools {
  pools: AgentPool[];
  /** The region of their cluster, where the input tells it. */
  location?: string;
}

const EXPECTED = 'the JSON of `az aks nodepool list` or `show`, or a ManagedClustersAgentPool manifest';
const nameSchema = z.object({ name: z.string().min(1) });

interface Findings {
  pools: { name: string; settings: Source }[];
  locations: Set<string>;
  /** The ARM IDs of ASO objects, by `kind/name`, for references to them. */
  ids: Map<string, string>;
  problems: string[];
}

function sameWord(words: readonly string[], word: PropertyKey): string | undefined {
  return words.find((candidate) => candidate.toLowerCase() === String(word).toLowerCase());
}

/** The REST API, the SDK, `az` and ASO each have their own letter case: `osDiskSizeGB`, `osDiskSizeGb`. */
function respell(value: unknown, path: Path = []): unknown {
  if (!isRecord(value)) return value;
  const known = fieldsAt(agentPoolSchema, path);
  return Object.fromEntries(
    Object.entries(value).map(([typed, field]) => {
      const key = sameWord(known, typed) ?? typed;
      return [key, respell(field, [...path, key])];
    }),
  );
}

function respelt(source: Source): Source {
  const asTyped = (path: Path): Path => {
    const typed: PropertyKey[] = [];
    for (const key of path) {
      const parent = valueAt(source.value, typed);
      typed.push((isRecord(parent) ? sameWord(Object.keys(parent), key) : undefined) ?? key);
    }
    return typed;
  };
  return { file: source.file, value: respell(source.value), locate: (path) => source.locate(asTyped(path)) };
}

function textAt(source: Source, ...path: Path): string | undefined {
  const value = valueAt(source.value, path);
  return typeof value === 'string' && value !== '' ? value : undefined;
}

function addPool(found: Findings, named: Source, settings: Source, azureName?: string): void {
  const name = azureName ?? conform(nameSchema, named, found.problems)?.name;
  if (name !== undefined) found.pools.push({ name: name.toLowerCase(), settings });
}

function addCluster(found: Findings, location: string | undefined, settings: Source): void {
  if (location) found.locations.add(normalizeLocation(location));
  for (const profile of itemsOf(settings, 'agentPoolProfiles') ?? []) addPool(found, profile, profile);
}

function findInManifest(source: Source, found: Findings): void {
  const kind = textAt(source, 'kind');
  const id = textAt(source, 'status', 'id');
  if (id) found.ids.set(`${kind}/${textAt(source, 'metadata', 'name')}`, id);
  const spec = partOf(source, 'spec');
  if (kind === 'ManagedClustersAgentPool') addPool(found, partOf(source, 'metadata'), spec, textAt(spec, 'azureName'));
  else if (kind === 'ManagedCluster') addCluster(found, textAt(spec, 'location'), spec);
  // Cluster API's objects hold ASO's.
  else for (const resource of itemsOf(spec, 'resources') ?? []) findInManifest(resource, found);
}

function find(source: Source, found: Findings): void {
  const items = itemsOf(source) ?? itemsOf(source, 'items') ?? itemsOf(source, 'value');
  const settings = isRecord(valueAt(source.value, ['properties'])) ? partOf(source, 'properties') : source;
  const has = (field: string): boolean =>
    isRecord(settings.value) && sameWord(Object.keys(settings.value), field) !== undefined;
  if (items) for (const item of items) find(item, found);
  else if (textAt(source, 'apiVersion')) findInManifest(source, found);
  else if (has('agentPoolProfiles')) addCluster(found, textAt(source, 'location'), settings);
  else if (has('vmSize') || has('osType')) addPool(found, source, settings);
  else found.problems.push(`${placeOf(source)}: not an agent pool. Give ${EXPECTED}`);
}

/** The agent pools in any of the shapes in which Azure's tools print them. */
export function findAgentPools(sources: readonly Source[]): AgentPools {
  const found: Findings = { pools: [], locations: new Set(), ids: new Map(), problems: [] };
  for (const source of sources) find(source, found);
  const { problems } = found;
  const pools = new Map<string, AgentPool>();
  for (const { name, settings: source } of found.pools) {
    const settings = conform(agentPoolSchema, respelt(source), problems, `pool ${name}`);
    if (!settings) continue;
    if (pools.has(name))
      problems.push(
        `${placeOf(source)}: a second pool is named ${name}. Import one cluster at a time, and each pool once`,
      );
    const reference = settings.vnetSubnetReference;
    settings.vnetSubnetID ||= reference?.armId ?? found.ids.get(`${reference?.kind}/${reference?.name}`);
    pools.set(name, { name, settings });
  }
  const [location, ...others] = found.locations;
  if (others.length > 0)
    problems.push(`The input has clusters in ${[...found.locations].join(' and ')}. Import one at a time`);
  if (problems.length > 0) throw new InputError(problems);
  if (pools.size === 0) throw new InputError(`The input holds no agent pool. Give ${EXPECTED}`);
  return { pools: [...pools.values()], location };
}

export async function readAgentPools(paths: readonly string[], stdin?: Readable): Promise<AgentPools> {
  const problems: string[] = [];
  const sources: Source[] = [];
  for (const path of new Set(paths)) {
    await collecting(problems, async () => {
      for (const file of await filesAt(path))
        for (const source of await readDocuments(file.path, stdin)) sources.push(source);
    });
  }
  if (problems.length > 0) throw new InputError(problems);
  return findAgentPools(sources);
}
