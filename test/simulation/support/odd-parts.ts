import { aDeployment } from './workloads.ts';

export const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const mapOf = (count, entry) => Object.fromEntries(many(count, entry));
export const longName = (index) => `${'a'.repeat(60)}.${'b'.repeat(60)}.example.com/name-${index}`;
export const isIn = (key, ...values) => ({ key, operator: 'In', values });
export const oddPods = (spec = {}, cpu = '100m', memory = '100Mi') => aDeployment('odd', 2, cpu, memory, spec);
