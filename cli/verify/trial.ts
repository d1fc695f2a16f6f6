import { z } from 'zod';
import { objectMetaSchema } from '../../shared/api/core/meta.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { randomText, secureRandom } from '../../shared/base/random.ts';
import { HOUR, SECOND } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { TRIAL_KEY, trialPoolOf } from '../../shared/domain/demand/trial-pool.ts';
import { type KubeObject, listAll } from '../../shared/ports/kubernetes.ts';
import { Claims } from '../../shared/state/claims.ts';
import { Cuts } from '../../shared/state/cuts.ts';
import type { Deployment, OperatorCluster } from '../deployment.ts';
import { Known } from '../input/known-kinds.ts';

/** Longer than all stages together. Kubernetes then ends the pod, and so its node, even if the command was killed. */
const LIFETIME = HOUR;

/** An AKS cluster's firewall must let Microsoft's registry through. */
const AKS_IMAGE = 'mcr.microsoft.com/oss/kubernetes/pause:3.6';
const OTHER_IMAGE = 'registry.k8s.io/pause:3.10';

const remarkSchema = z.object({ reason: z.string().optional(), message: z.string().optional() });
const trialPodSchema = z.object({
  status: remarkSchema
    .extend({
      phase: z.string().optional(),
      conditions: z.array(remarkSchema).default([]),
      containerStatuses: z.array(z.object({ state: z.object({ waiting: remarkSchema.optional() }) })).default([]),
    })
    .prefault({}),
});
export type TrialPodStatus = z.infer<typeof trialPodSchema>['status'];

/** It passes the `restricted` Pod Security level. */
function podSpecOf(pool: string, image: string): object {
  const container = {
    name: 'pause',
    image,
    resources: { requests: { cpu: '10m', memory: '16Mi' }, limits: { memory: '16Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
  };
  return {
    containers: [container],
    nodeSelector: { [Label.nodePool]: pool },
    tolerations: [{ key: TRIAL_KEY, value: pool, effect: 'NoSchedule' }],
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
    automountServiceAccountToken: false,
    securityContext: { runAsNonRoot: true, runAsUser: 65535, seccompProfile: { type: 'RuntimeDefault' } },
  };
}

/** One pool, one Job of one pod, and the claims that Joiner buys for them. The pool and the Job share a name. */
export class Trial {
  readonly name = `verify-${randomText(secureRandom, 6)}`;
  readonly namespace: string;
  readonly deployment: Deployment;
  readonly cluster: OperatorCluster;
  readonly claims: Claims;
  /** Every claim of its pool that has been seen. */
  readonly claimNames = new Set<string>();
  /** A call that timed out may have made the pool. One that was refused has not. */
  mayExist = false;
  readonly #cuts: Cuts;

  constructor(deployment: Deployment, cluster: OperatorCluster) {
    this.namespace = deployment.options.cluster.namespace;
    this.deployment = deployment;
    this.cluster = cluster;
    this.claims = new Claims(deployment);
    this.#cuts = new Cuts(deployment);
  }

  /** The empty pools of runs that were killed outright. */
  async removeOldPools(): Promise<void> {
    for (const { metadata } of await listAll(this.cluster, Kinds.nodePool, { labelSelector: TRIAL_KEY })) {
      const createdAt = Date.parse(objectMetaSchema.parse(metadata).creationTimestamp ?? '');
      if (this.deployment.clock.now() - createdAt > LIFETIME) await this.cluster.delete(Kinds.nodePool, metadata);
    }
  }

  async createPool(model: NodePool): Promise<KubeObject> {
    this.mayExist = true;
    try {
      return await this.cluster.create(Kinds.nodePool, trialPoolOf(model, this.name));
    } catch (error) {
      if (error instanceof LastingError) this.mayExist = false;
      throw error;
    }
  }

  async createPod(pool: KubeObject, image: string | undefined): Promise<void> {
    const { name, namespace } = this;
    const labels = { [TRIAL_KEY]: name };
    const fallback = this.deployment.options.cluster.kind === 'aks' ? AKS_IMAGE : OTHER_IMAGE;
    // Deleting the pool by hand then removes everything.
    const ownerReferences = [{ apiVersion: pool.apiVersion, kind: pool.kind, name, uid: pool.metadata.uid }];
    await this.cluster.create(Known.job, {
      metadata: { name, namespace, labels, ownerReferences },
      spec: {
        backoffLimit: 0,
        activeDeadlineSeconds: LIFETIME / SECOND,
        ttlSecondsAfterFinished: 0,
        template: { metadata: { labels }, spec: podSpecOf(name, image ?? fallback) },
      },
    });
  }

  removePod(): Promise<void> {
    return this.cluster.delete(Known.job, { name: this.name, namespace: this.namespace });
  }

  removePool(): Promise<void> {
    return this.cluster.delete(Kinds.nodePool, { name: this.name });
  }

  async podStatus(): Promise<TrialPodStatus | undefined> {
    const options = { namespace: this.namespace, labelSelector: `${TRIAL_KEY}=${this.name}` };
    const [pod] = await listAll(this.cluster, Kinds.pod, options);
    return pod && trialPodSchema.parse(pod).status;
  }

  /** Whether the forwarder's newest view of the cluster holds the pool. */
  async isPoolSeen(): Promise<boolean> {
    return (await this.#cuts.latest())?.pools.some(({ metadata }) => metadata.name === this.name) ?? false;
  }

  /** Those that have not gone. */
  async findClaims(): Promise<Claim[]> {
    for (const { name, pool } of await this.claims.listActive()) if (pool === this.name) this.claimNames.add(name);
    const claims = await Promise.all([...this.claimNames].map((name) => this.claims.get(name)));
    return claims.flatMap((claim) => (claim && claim.phase !== 'gone' ? claim : []));
  }
}
