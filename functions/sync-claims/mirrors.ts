import { Kinds } from '../../shared/api/kinds.ts';
import { Label, TERMINATION_FINALIZER } from '../../shared/api/labels.ts';
import { classKey } from '../../shared/api/node-class.ts';
import { retryOnConflict } from '../../shared/base/errors.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { type Claim, isStarting } from '../../shared/domain/claims/claim.ts';
import { daemonDriftOf, driftOf } from '../../shared/domain/disruption/drift.ts';
import type { MirroredClaim } from '../../shared/domain/model/cluster-view.ts';
import { nodeClaimNameOf } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { parkedClaims } from '../../shared/state/failures.ts';
import { settleLeftover } from './leftover-mirror.ts';
import { metaOf } from './node-claim-object.ts';
import { type Circumstances, type Describe, looksTheSame, SHOWN_LABEL, show } from './show-claim.ts';
import { syncMirror } from './sync-mirror.ts';
import { type Chore, forSome, type SyncRun, soonest } from './sync-run.ts';

/** How long a cut may take to show a write. */
const CUT_LAG = MINUTE;

/** For this many minutes of a daemon pod's wait, its node's drift is judged again each minute. */
const DAEMON_WATCH = 3;

function isHeld(mirror: MirroredClaim): boolean {
  return !mirror.deletionTimestamp && mirror.finalizers.includes(TERMINATION_FINALIZER);
}

/** Keeps one NodeClaim for each claim. Keep one for a process: it remembers writes that the cut does not show yet. */
export class Mirrors {
  readonly #services: Services;
  readonly #written = new Map<string, { state: string; at: number }>();
  readonly #shown = new WeakMap<Claim, { circumstances: Circumstances; label?: string }>();

  constructor(services: Services) {
    this.#services = services;
  }

  /** The claims that have not settled, and whatever in the cut does not look like a settled one. */
  async followClaims(run: SyncRun): Promise<Chore> {
    const { view, ledger, nodes } = run;
    const mirrors = view.mirroredClaims ?? [];
    const active = new Set(ledger.active.map(({ name }) => name));
    const ofActive = new Set(ledger.active.map(nodeClaimNameOf));
    const odd = mirrors.filter((mirror) => {
      const isOpen = mirror.labels[SHOWN_LABEL]?.startsWith('open-') && nodes.has(mirror.labels[Label.claim] ?? '');
      return !ofActive.has(mirror.name) && !(isOpen && isHeld(mirror));
    });
    const mirrored = new Set(mirrors.map(({ labels }) => labels[Label.claim]));
    const bare = [...nodes.keys()].filter((name) => !mirrored.has(name) && !active.has(name));
    const moving = ledger.active.filter((claim) => isStarting(claim) || claim.termination);
    const parked = moving.length > 0 ? await parkedClaims(this.#services, moving) : new Map();
    const inputs = [
      ledger.active.map(({ name, updatedAt, phase }) => [name, updatedAt, phase, nodes.get(name)?.allocatable]),
      mirrors.filter(({ name }) => ofActive.has(name)),
      [...parked.keys()],
      odd,
      bare,
    ];
    const follow = async (): Promise<number | undefined> => {
      if (active.size + odd.length + bare.length === 0) return undefined;
      const describeOpen = await this.#describer(run);
      const describe: Describe = (claim) => ({ ...describeOpen(claim), parked: parked.get(claim.name) });
      return soonest(
        await this.#syncBehind(run, ledger.active, describe),
        await this.#syncOdd(run, odd, describe),
        await forSome(this.#services, bare, (name) => this.#syncStored(name, describe)),
      );
    };
    return { inputs, run: follow };
  }

  /** Nothing but drift changes for a settled claim, so they are listed only when what it depends on has changed. */
  async followDrift(run: SyncRun): Promise<Chore> {
    const { kubeletIdentityClientId } = (await this.#services.discovery.settings()).nodes;
    const inputs = [
      run.view.pools.map(({ metadata, spec }) => [metadata.name, spec.template]),
      run.classes.map(({ hash, notReady, kubernetesVersion, images }) => [hash, notReady, kubernetesVersion, images]),
      kubeletIdentityClientId,
      [...run.nodes].flatMap(([name, { waitingDaemon }]) =>
        waitingDaemon
          ? [[name, Math.min(DAEMON_WATCH, Math.floor((run.view.takenAt - waitingDaemon.since) / MINUTE))]]
          : [],
      ),
    ];
    const follow = async (): Promise<number | undefined> => {
      const open = (await this.#services.claims.listLive()).filter(({ phase }) => phase === 'open');
      if (open.length === 0) return undefined;
      return this.#syncBehind(run, open, await this.#describer(run));
    };
    return { inputs, run: follow };
  }

  async #describer({ view, nodes }: SyncRun): Promise<Describe> {
    const [supply, settings] = await Promise.all([this.#services.supply.load([]), this.#services.discovery.settings()]);
    const pools = new Map(view.pools.map((pool) => [pool.metadata.name, pool]));
    return (claim) => {
      const node = nodes.get(claim.name);
      const classSupply = supply?.classes.get(classKey(claim.classRef));
      const drift = driftOf(claim, pools.get(claim.pool ?? ''), classSupply, settings.nodes.kubeletIdentityClientId);
      return { node, drift: drift ?? daemonDriftOf(claim, node, view) };
    };
  }

  #shownLabel(claim: Claim, circumstances: Circumstances): string | undefined {
    const known = this.#shown.get(claim);
    if (known && looksTheSame(known.circumstances, circumstances)) return known.label;
    const label = show(claim, circumstances).labels[SHOWN_LABEL];
    this.#shown.set(claim, { circumstances, label });
    return label;
  }

  async #syncBehind({ view }: SyncRun, claims: readonly Claim[], describe: Describe): Promise<number | undefined> {
    const now = this.#services.clock.now();
    for (const [name, { at }] of this.#written) if (now - at >= CUT_LAG) this.#written.delete(name);
    const mirrors = new Map(view.mirroredClaims?.map((mirror) => [mirror.name, mirror]));
    const behind = new Map<string, { claim: Claim; state: string }>();
    let awaitsCut = false;
    for (const claim of claims) {
      const mirror = mirrors.get(nodeClaimNameOf(claim));
      const wanted = this.#shownLabel(claim, describe(claim));
      if (mirror && mirror.labels[SHOWN_LABEL] === wanted && (isHeld(mirror) || claim.termination)) continue;
      const state = `${wanted} ${mirror?.deletionTimestamp}`;
      if (this.#written.get(claim.name)?.state === state) awaitsCut = true;
      else behind.set(claim.name, { claim, state });
    }
    const wait = await forSome(this.#services, [...behind.keys()], async (name) => {
      const { claim, state } = behind.get(name) as { claim: Claim; state: string };
      const again = await retryOnConflict(() => syncMirror(this.#services, claim, describe));
      if (again === undefined) this.#written.set(name, { state, at: now });
      return again;
    });
    return soonest(wait, awaitsCut ? CUT_LAG : undefined);
  }

  #syncOdd(run: SyncRun, odd: readonly MirroredClaim[], describe: Describe): Promise<number | undefined> {
    const { kubernetes, machines } = this.#services;
    let vms: ReturnType<typeof machines.listVms> | undefined;
    const listVms = (): ReturnType<typeof machines.listVms> => (vms ??= machines.listVms());
    const sync = async (name: string): Promise<number | undefined> => {
      // The object is read first: its label is written after its claim is stored.
      const object = await kubernetes.get(Kinds.nodeClaim, { name });
      const label = object && metaOf(object).labels?.[Label.claim];
      if (!object || !label) return undefined;
      const claim = await this.#services.claims.get(label);
      if (claim && claim.phase !== 'gone' && nodeClaimNameOf(claim) === name)
        return syncMirror(this.#services, claim, describe);
      return settleLeftover(run, object, claim, listVms);
    };
    return forSome(
      this.#services,
      odd.map(({ name }) => name),
      (name) => retryOnConflict(() => sync(name)),
    );
  }

  async #syncStored(name: string, describe: Describe): Promise<number | undefined> {
    const claim = await this.#services.claims.get(name);
    if (!claim || claim.phase === 'gone') return undefined;
    return retryOnConflict(() => syncMirror(this.#services, claim, describe));
  }
}
