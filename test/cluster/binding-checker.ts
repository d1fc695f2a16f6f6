// Judges where pods ended up, from raw objects and with none of Joiner's code. No pod has been removed, so a rule that
// held at each binding holds at the end.

const millicores = (text: string) => (text.endsWith('m') ? Number.parseInt(text, 10) : Number(text) * 1000);
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
const required = (pod, kind: string) => pod.spec.affinity?.[kind]?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
const selects = ({ labelSelector }, pod) => labelSelector.matchLabels.app === pod.metadata.labels.app;

export function brokenRules(nodes, allPods): string[] {
  const pods = allPods.filter(({ spec }) => spec.nodeName);
  const domainOf = (pod, key: string) =>
    nodes.find(({ metadata }) => metadata.name === pod.spec.nodeName).metadata.labels[key];
  const broken: string[] = [];
  for (const { metadata, status } of nodes) {
    const containers = pods
      .filter(({ spec }) => spec.nodeName === metadata.name)
      .flatMap(({ spec }) => spec.containers);
    const used = sum(containers.map(({ resources }) => millicores(resources.requests.cpu)));
    if (used > millicores(status.allocatable.cpu)) broken.push(`${metadata.name} holds ${used}m`);
    const ports = containers.flatMap(({ ports = [] }) => ports.map(({ hostPort }) => hostPort));
    if (new Set(ports).size < ports.length) broken.push(`${metadata.name} has a port twice`);
  }
  for (const pod of pods) {
    const { name } = pod.metadata;
    const beside = (term) => (other) => domainOf(other, term.topologyKey) === domainOf(pod, term.topologyKey);
    for (const term of required(pod, 'podAntiAffinity')) {
      if (pods.some((other) => other !== pod && selects(term, other) && beside(term)(other)))
        broken.push(`${name} is beside a pod that it avoids`);
    }
    for (const term of required(pod, 'podAffinity')) {
      const targets = pods.filter((other) => selects(term, other));
      const isMet = selects(term, pod) ? targets.every(beside(term)) : targets.some(beside(term));
      if (!isMet) broken.push(`${name} is away from the pods that it needs`);
    }
    for (const rule of pod.spec.topologySpreadConstraints ?? []) {
      const domains = [...new Set(nodes.map(({ metadata }) => metadata.labels[rule.topologyKey]))];
      const counts = domains.map(
        (domain) => pods.filter((other) => selects(rule, other) && domainOf(other, rule.topologyKey) === domain).length,
      );
      if (Math.max(...counts) - Math.min(...counts) > rule.maxSkew) broken.push(`${name} is spread as ${counts}`);
    }
  }
  return broken;
}
