import { z } from 'zod';
import { TransientError } from '../../base/errors.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import { ApiConnection, type ClusterAccess } from './http.ts';

/** A request's attributes, as a SelfSubjectAccessReview takes them. */
export interface AccessRequest {
  verb: string;
  group: string;
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
}

/** Errors are as for Kubernetes. */
export interface Authorizer {
  allows(request: AccessRequest): Promise<boolean>;
}

const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

/** Apart from the Kubernetes port, because a review is no object: it has no name and is never stored. */
export function connectAuthorizer(access: () => Promise<ClusterAccess>): Authorizer {
  const connection = new ApiConnection(access, { requestMs: 30 * SECOND, watchMs: MINUTE });
  return {
    async allows(resourceAttributes) {
      const answer = await connection.send({
        action: 'create selfsubjectaccessreviews',
        method: 'POST',
        path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
        body: { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview', spec: { resourceAttributes } },
      });
      if (!answer.ok) throw answer.error;
      const review = reviewSchema.safeParse(answer.body);
      if (!review.success) throw new TransientError('Kubernetes sent an unexpected answer to an access review');
      return review.data.status.allowed;
    },
  };
}
