import { z } from 'zod';

const termSchema = z.object({ matchFields: z.array(z.object({ values: z.array(z.string()) })) });
const pinnedSchema = z.object({
  nodeAffinity: z.object({
    requiredDuringSchedulingIgnoredDuringExecution: z.object({ nodeSelectorTerms: z.array(termSchema) }),
  }),
});
const daemonPodSchema = z.object({ spec: z.object({ affinity: pinnedSchema }) });

/** The DaemonSet controller names each pod's node in its affinity. */
export function pinnedNodeOf(pod: unknown): string | undefined {
  const { nodeAffinity } = daemonPodSchema.safeParse(pod).data?.spec.affinity ?? {};
  return nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0]?.matchFields[0]?.values[0];
}
