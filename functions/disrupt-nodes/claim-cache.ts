import { Label } from '../../shared/api/labels.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { Claims } from '../../shared/state/claims.ts';
import type { StateAccess } from '../../shared/state/collection.ts';

/** With more than this to read, one query is cheaper. */
const MOST_POINT_READS = 50;
const PARALLEL_READS = 16;

/** What disruption reads of a settled claim never changes, so each is read once in the life of the process. */
export class ClaimCache {
  readonly #claims: Claims;
  #settled = new Map<string, Claim>();

  constructor(access: StateAccess) {
    this.#claims = new Claims(access);
  }

  /** `active`, and the claim of every other node in the view. */
  async claimsFor(view: ClusterView, active: readonly Claim[]): Promise<Claim[]> {
    const activeNames = new Set(active.map(({ name }) => name));
    const names = view.nodes
      .flatMap(({ labels }) => labels[Label.claim] ?? [])
      .filter((name) => !activeNames.has(name));
    const known = this.#settled;
    const missing = names.filter((name) => !known.has(name));
    const read =
      missing.length > MOST_POINT_READS
        ? await this.#claims.listLive()
        : await inParallel(missing, PARALLEL_READS, (name) => this.#claims.get(name));
    const fresh = new Map(read.map((claim) => [claim?.name, claim]));
    const others = names.flatMap((name) => fresh.get(name) ?? known.get(name) ?? []);
    this.#settled = new Map(others.filter(({ settled }) => settled).map((claim) => [claim.name, claim]));
    return [...active, ...others];
  }
}
