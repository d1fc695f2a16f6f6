export const MIB = 2 ** 20;

/** Input past one of these is refused before it can use up time or memory. docs/plan.md states them. */
export const Limits = {
  fileBytes: 256 * MIB,
  /** YAML takes about a hundred times its size in memory while it is parsed. */
  yamlBytes: 16 * MIB,
  files: 10_000,
  nesting: 100,
  /** Uses of one anchor, counting those that other aliases repeat. */
  aliases: 10_000,
  /** Values in one YAML file once its aliases are expanded. */
  yamlValues: 5_000_000,
  /** Across all workloads. Kubernetes supports 150,000. */
  pods: 1_000_000,
  /** Across pools with `replicas` and NodeClaims. Kubernetes supports no more. */
  nodes: 5000,
} as const;
