import { Label } from '../../shared/api/labels.ts';
import { podSpec } from '../support/cluster-objects.ts';

const term = (app: string, topologyKey: string) => ({ labelSelector: { matchLabels: { app } }, topologyKey });
const required = (kind: string, ...args: [string, string]) => ({
  affinity: { [kind]: { requiredDuringSchedulingIgnoredDuringExecution: [term(...args)] } },
});
export const near = (app: string, key: string = Label.zone) => required('podAffinity', app, key);
export const apart = (app: string, key: string = Label.hostname) => required('podAntiAffinity', app, key);
export const spread = (app: string, key: string) => ({
  topologySpreadConstraints: [{ ...term(app, key), maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }],
});
export const withPort = (cpu: string) => ({
  containers: [{ ...podSpec(cpu).containers[0], ports: [{ containerPort: 80, hostPort: 80 }] }],
});
