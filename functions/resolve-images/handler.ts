import { classKey, classRefOf } from '../../shared/api/node-class.ts';
import { retryOnConflict } from '../../shared/base/errors.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { bytesOf, KIB, sizeError } from '../../shared/base/size.ts';
import { writePoolReadiness } from '../../shared/cluster/pool-status.ts';
import { invalid, readyFrom, type Verdict } from '../../shared/domain/model/conditions.ts';
import { MAX_OBJECT_BYTES } from '../../shared/domain/view/odd-objects.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import type { Collection, Versioned } from '../../shared/state/collection.ts';
import {
  CLASSES_KEY,
  type ResolvedClass,
  type ResolvedClasses,
  resolvedClasses,
} from '../../shared/state/resolved-classes.ts';
import { announceRevision } from '../../shared/state/revisions.ts';
import { readConfig } from './read-config.ts';
import { reportClass, reportOverlay } from './report.ts';
import { ClassResolver, type Resolution } from './resolve-class.ts';

const ALL_CLASSES_BYTES = 1536 * KIB;

function byKey(classes: readonly ResolvedClass[]): Map<string, ResolvedClass> {
  return new Map(classes.map((resolved) => [classKey(classRefOf(resolved.nodeClass)), resolved]));
}

/** Writes even when nothing has changed: the new etag is what stops a slower run that read the cluster earlier. */
function store(
  collection: Collection<ResolvedClasses>,
  stored: Versioned<ResolvedClasses> | undefined,
  classes: ResolvedClass[],
): Promise<Versioned<ResolvedClasses>> {
  const last = stored?.value ?? { revision: 0, announcedRevision: 0, classes: [] };
  const hasChanged = stableHash(last.classes) !== stableHash(classes);
  const next = { ...last, classes, revision: last.revision + Number(hasChanged) };
  return stored ? collection.replace(stored, next) : collection.create(CLASSES_KEY, next);
}

/** All classes share one Cosmos item. The smallest get their room first, and one that finds none is set aside. */
function withinOneItem<T extends Resolution>(resolutions: readonly T[]): T[] {
  let left = ALL_CLASSES_BYTES;
  const refused = new Map<T, Verdict>();
  for (const resolution of resolutions.toSorted((a, b) => bytesOf(a.resolved) - bytesOf(b.resolved))) {
    const error = sizeError(resolution.resolved?.nodeClass, Math.max(0, Math.min(left, MAX_OBJECT_BYTES)));
    if (error) refused.set(resolution, invalid(error));
    else left -= bytesOf(resolution.resolved);
  }
  return resolutions.map((resolution) => {
    const verdict = refused.get(resolution);
    return verdict ? { ...resolution, resolved: undefined, verdicts: [verdict, readyFrom([verdict])] } : resolution;
  });
}

async function resolveAll(services: Services, collection: Collection<ResolvedClasses>): Promise<void> {
  // The item is read before the cluster, so a run can store only what it saw after the last run stored.
  const stored = await collection.get(CLASSES_KEY);
  const [config, settings] = await Promise.all([readConfig(services.kubernetes), services.discovery.settings()]);
  const resolver = new ClassResolver(services, settings, config.serverVersion);
  const last = byKey(stored?.value.classes ?? []);
  const found = [];
  for (const { kind, object } of config.classes) {
    const key = classKey({ kind: kind.kind, name: object.metadata.name });
    found.push({ kind, object, ...(await resolver.resolve(object, last.get(key))) });
  }
  const resolutions = withinOneItem(found);
  const classes = resolutions.flatMap(({ resolved }) => resolved ?? []);
  const written = await store(collection, stored, classes);
  await announceRevision(collection, written, () => services.publish({ type: 'images.changed', data: {} }));

  const current = byKey(classes);
  for (const resolution of resolutions) await reportClass(services, resolution);
  for (const { object } of config.pools) await writePoolReadiness(services, object, current);
  for (const overlay of config.overlays) await reportOverlay(services, overlay);
  if (resolver.failures.length > 0) throw resolver.failures[0];
}

/** Turns node classes into ordered images, and says in each class, pool and overlay whether it can be used. */
export function createHandler(services: Services): Handler {
  const collection = resolvedClasses(services);
  const run = (): Promise<void> => retryOnConflict(() => resolveAll(services, collection));
  return { onEvent: run, timer: { everyMinutes: 5, run } };
}
