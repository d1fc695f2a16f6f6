// Nodes that are bought whatever pods wait: those that a pool with `replicas` lacks, and those of written NodeClaims.
import { Label } from '../../shared/api/labels.ts';
import { classKey } from '../../shared/api/node-class.ts';
import { InputError } from '../../shared/base/errors.ts';
import { readPrices } from '../../shared/domain/catalogue/prices.ts';
import { asPool, isKarpenters } from '../../shared/domain/demand/direct-claim.ts';
import { toPlanPool } from '../../shared/domain/demand/plan-pool.ts';
import { sizeNodeClaim, sizeNodes } from '../../shared/domain/demand/size-nodes.ts';
import { addAmounts, requestsOf } from '../../shared/domain/model/resources.ts';
import { admitsNode } from '../../shared/domain/model/rules.ts';
import { JOINING_LABELS, labelsOfNewNode } from '../../shared/domain/planner/node-labels.ts';
import type { ExistingNode, Plan, PlanInput, PlannedNode, PlanPool } from '../../shared/domain/planner/types.ts';
import { Limits } from '../input/limits.ts';
import { countOf, formatNumber } from '../output.ts';
import type { Prepared } from './plan-input.ts';

function costOf({ choice }: PlannedNode): number {
  return choice.price + choice.extras;
}

export class StandingNodes {
  /** For the pods' plan: with these nodes among the existing ones, and the ceilings and commitments that they leave. */
  input: PlanInput;
  readonly notices: string[] = [];
  readonly #nodes = new Map<string, PlannedNode>();
  readonly #pools: PlanPool[] = [];
  readonly #prepared: Prepared;

  constructor(prepared: Prepared) {
    this.#prepared = prepared;
    this.input = prepared.input;
    const { pools, nodeClaims } = prepared.subject.view;
    const wanted = pools.reduce((sum, { spec }) => sum + (spec.replicas ?? 0), nodeClaims.length);
    if (wanted > Limits.nodes) {
      throw new InputError(
        `Pools with replicas and NodeClaims ask for ${countOf(wanted, 'node')}, more than the limit of ${formatNumber(Limits.nodes)}`,
      );
    }
    this.#addReplicas();
    this.#addNodeClaims();
  }

  /** What they cost beyond commitments, which no plan for the pods can avoid. */
  get netCost(): number {
    return [...this.#nodes.values()].reduce((sum, node) => sum + costOf(node) - (node.prepaidPerHour ?? 0), 0);
  }

  /** The pods' plan with these nodes among its new ones, and the input to report it against. */
  addTo(plan: Plan): [PlanInput, Plan] {
    const { input } = this.#prepared;
    const nodes = [...this.#nodes].map(([name, node]) => {
      const pods = plan.placements[name] ?? {};
      return { ...node, pods, requests: addAmounts(node.requests, requestsOf(pods, input.shapes)) };
    });
    const whole = {
      ...plan,
      nodes: [...nodes, ...plan.nodes],
      placements: Object.fromEntries(Object.entries(plan.placements).filter(([name]) => !this.#nodes.has(name))),
      costPerHour: nodes.reduce((sum, node) => sum + costOf(node), plan.costPerHour),
      prepaidPerHour: nodes.reduce((sum, node) => sum + (node.prepaidPerHour ?? 0), plan.prepaidPerHour ?? 0),
    };
    return [{ ...input, pools: [...this.#pools, ...input.pools] }, whole];
  }

  #addReplicas(): void {
    const { subject, supplies } = this.#prepared;
    for (const pool of subject.view.pools) {
      const { name, deletionTimestamp } = pool.metadata;
      const { replicas = 0, template } = pool.spec;
      const own = subject.view.nodes.filter(({ labels, deleting }) => labels[Label.nodePool] === name && !deleting);
      const supply = supplies.get(classKey(template.spec.nodeClassRef));
      const count = replicas - own.length;
      if (count <= 0 || deletionTimestamp || !supply || supply.notReady) continue;
      const planPool = toPlanPool(pool, supply.instanceTypes, { nodes: own.length });
      const peers = own.map(({ labels }) => ({ [Label.zone]: labels[Label.zone] ?? '' }));
      const { nodes, whyNoMore } = sizeNodes(this.input, { pool: planPool, count, requests: {}, peers });
      this.#add(nodes, planPool, `Pool ${name} keeps ${countOf(replicas, 'node')}.`);
      if (whyNoMore) this.notices.push(`NodePool ${name} lacks ${count - nodes.length} of its replicas. ${whyNoMore}`);
    }
  }

  #addNodeClaims(): void {
    const { subject, supplies, catalogue } = this.#prepared;
    const written = subject.view.nodeClaims.filter(
      (claim) => !isKarpenters(claim) && !claim.metadata.deletionTimestamp,
    );
    if (written.length === 0) return;
    const prices = readPrices(catalogue.prices, catalogue.location, subject.view.takenAt).value;
    for (const nodeClaim of written) {
      const { name } = nodeClaim.metadata;
      const { value, refusal } = sizeNodeClaim({ planInput: this.input, classes: supplies, prices }, nodeClaim);
      if (refusal) this.notices.push(`NodeClaim ${name} gets no node. ${refusal.message}`);
      else {
        const pool = toPlanPool(asPool(nodeClaim), value.instanceTypes, {});
        this.#add([value.node], pool, `The cheapest size that NodeClaim ${name} allows.`);
      }
    }
  }

  #add(nodes: readonly PlannedNode[], pool: PlanPool, reason: string): void {
    const { daemonSets, headroom, prepaid } = this.input;
    let { vcpus, hourlyCost } = headroom;
    const added = nodes.flatMap((node): ExistingNode[] => {
      const { instanceType, zone, capacityType } = node.choice;
      const type = pool.instanceTypes.find(({ name }) => name === instanceType);
      const offering = type?.offerings.find((each) => each.zone === zone && each.capacityType === capacityType);
      if (!type || !offering) return [];
      const name = `(new node ${this.#nodes.size + 1})`;
      const labels = {
        ...labelsOfNewNode(pool, type, offering, node.labels),
        ...JOINING_LABELS,
        [Label.hostname]: name,
      };
      const daemons = daemonSets.filter((daemon) => admitsNode(daemon, labels, pool.taints));
      const requests = daemons.reduce((sum, daemon) => addAmounts(sum, daemon.requests), {});
      this.#nodes.set(name, { ...node, requests, reason });
      if (vcpus !== undefined) vcpus -= type.vcpus;
      if (hourlyCost !== undefined) hourlyCost -= (offering.listPrice ?? offering.price) + node.choice.extras;
      const { allocatable, maxDataDisks: diskLimit } = type;
      return [{ name, labels, taints: pool.taints, allocatable, pods: {}, diskLimit }];
    });
    this.#pools.push(pool);
    this.input = {
      ...this.input,
      nodes: [...this.input.nodes, ...added],
      headroom: { ...headroom, vcpus, hourlyCost },
      prepaid: prepaid?.with(nodes.map(({ choice }) => choice)),
    };
  }
}
