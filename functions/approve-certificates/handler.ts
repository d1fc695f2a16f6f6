import { Kinds } from '../../shared/api/kinds.ts';
import { ConflictError } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { toTimestamp } from '../../shared/base/time.ts';
import { parseVmName, vmNameOf } from '../../shared/domain/claims/names.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { checkServingRequest, NODE_USER, type SigningRequest, signingRequestSchema } from './serving-request.ts';

const SERVING_REQUESTS = { fieldSelector: 'spec.signerName=kubernetes.io/kubelet-serving' };
/** Each costs up to three of ARM's reads, which launches need too. */
const PARALLEL_REQUESTS = 2;

/**
 * Approves the serving certificates of Joiner's own kubelets, without which they answer no `kubectl logs`.
 * It denies nothing, since another approver may know more.
 */
export function createHandler(services: Services): Handler {
  const { kubernetes, machines, claims, clock, log, recordEvent } = services;
  /** A request never changes, so one that was refused is not looked at again. */
  let refused = new Set<string>();

  async function review(request: SigningRequest): Promise<void> {
    const { name, uid, resourceVersion } = request.metadata;
    const node = request.spec.username.slice(NODE_USER.length);
    const claimName = parseVmName(node)?.claim;
    const claim = claimName === undefined ? undefined : await claims.get(claimName);
    const vmId = claim && vmNameOf(claim) === node ? claim.attempt?.vmId : undefined;
    const addresses = vmId && (await machines.getInstanceAddresses(vmId));
    // A read that found no address proves nothing against the request.
    if (!addresses || addresses.privateAddresses.length === 0) return;

    const verdict = await checkServingRequest(request, addresses);
    if (verdict.refusal) {
      refused.add(uid);
      const message = `The serving certificate request ${name} is not approved: ${verdict.refusal.message}`;
      await recordEvent({
        about: { kind: Kinds.node, name: node },
        type: 'Warning',
        reason: 'CertificateNotApproved',
        message,
      });
      return;
    }
    const approved = {
      type: 'Approved',
      status: 'True',
      reason: 'JoinerApproved',
      message: "Its addresses are those of the node's VM",
      lastUpdateTime: toTimestamp(clock.now()),
    };
    const patch = { metadata: { resourceVersion }, status: { conditions: [approved] } };
    try {
      await kubernetes.patch(Kinds.certificateSigningRequest, { name }, patch, 'approval');
    } catch (error) {
      // Someone else has decided.
      if (error instanceof ConflictError) return;
      throw error;
    }
    log.info(
      { event: 'certificate-approved', node, names: verdict.value },
      `Approved the serving certificate of ${node}`,
    );
  }

  async function run(): Promise<void> {
    const pending = (await listAll(kubernetes, Kinds.certificateSigningRequest, SERVING_REQUESTS))
      .flatMap((item) => signingRequestSchema.safeParse(item).data ?? [])
      .filter(({ spec, status }) => spec.username.startsWith(NODE_USER) && !status?.conditions?.length);
    refused = new Set(pending.map(({ metadata }) => metadata.uid).filter((uid) => refused.has(uid)));
    await inParallel(
      pending.filter(({ metadata }) => !refused.has(metadata.uid)),
      PARALLEL_REQUESTS,
      review,
    );
  }

  return { timer: { everyMinutes: 1, run } };
}
