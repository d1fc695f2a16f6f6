import type { Commitment } from '../../shared/api/commitment.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { retryOnConflict } from '../../shared/base/errors.ts';
import { writeStatus } from '../../shared/cluster/object-status.ts';
import { type CommitmentUse, whyUnusable } from '../../shared/domain/catalogue/commitments.ts';
import type { PriceTable } from '../../shared/domain/catalogue/prices.ts';
import { prepaidLeft } from '../../shared/domain/demand/prepaid-left.ts';
import { fails, holds, type Verdict } from '../../shared/domain/model/conditions.ts';
import { type Chore, forSome, type SyncRun } from './sync-run.ts';

interface Report {
  verdict: Verdict;
  fields: { used: string; utilization: string };
}

function reportOf(commitment: Commitment, use: CommitmentUse | undefined, prices: PriceTable, now: number): Report {
  const refusal = whyUnusable(commitment, prices, now);
  const { used = 0, quantity = 1 } = use ?? {};
  return {
    verdict: refusal ? fails('Ready', refusal.code, refusal.message) : holds('Ready'),
    fields: { used: String(Number(used.toFixed(3))), utilization: `${Math.floor((used / quantity) * 100 + 1e-6)}%` },
  };
}

/** Writes how much of each commitment the cluster's nodes use. */
export async function reportCommitments({ services, view, ledger }: SyncRun): Promise<Chore> {
  const { commitments = [] } = view;
  const prices = commitments.length > 0 ? (await services.supply.load(view.overlays))?.prices : undefined;
  const reports = new Map<string, Report>();
  if (prices) {
    const now = services.clock.now();
    const uses = new Map(
      prepaidLeft(view, ledger.active, prices, now)
        ?.uses()
        .map((use) => [use.name, use]),
    );
    for (const each of commitments)
      reports.set(each.metadata.name, reportOf(each, uses.get(each.metadata.name), prices, now));
  }
  const write = async (name: string): Promise<undefined> => {
    const [object, report] = [await services.kubernetes.get(Kinds.commitment, { name }), reports.get(name)];
    if (object && report) await writeStatus(services, Kinds.commitment, object, [report.verdict], report.fields);
    return undefined;
  };
  return {
    inputs: [commitments.map(({ metadata }) => [metadata.uid, metadata.generation]), [...reports]],
    run: () => forSome(services, [...reports.keys()], (name) => retryOnConflict(() => write(name))),
  };
}
