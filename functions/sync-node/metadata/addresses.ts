import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import type { Node, NodeAddress } from '../../../shared/api/core/node.ts';
import type { LinkAddress } from '../../../shared/ports/talos.ts';
import type { Facts } from './facts.ts';
import type { Outcome } from './rules.ts';

export const PROVIDED_IP_ANNOTATION = 'alpha.kubernetes.io/provided-node-ip';

/** Platforms that do not tell a machine its public addresses. */
const DISCOVERING_PLATFORMS = new Set(['nocloud', 'metal', 'openstack', 'oracle']);
const INTERNAL_LINK = /^(kubespan|siderolink|lo|cilium_host|dummy.*)$/;
const INTERNAL_RANGES = new Set([
  'unspecified',
  'broadcast',
  'multicast',
  'loopback',
  'linkLocal',
  'private',
  'carrierGradeNat',
  'uniqueLocal',
]);

export function canonicalIps(texts: readonly string[]): string[] {
  const valid = texts.map((text) => text.trim()).filter((text) => isIP(text) !== 0 && ipaddr.isValid(text));
  return valid.map((text) => ipaddr.process(text).toString());
}

/** The first address of each family. */
function dualStack(texts: readonly string[], preferIPv6: boolean): string[] {
  const ips = canonicalIps(texts);
  return (preferIPv6 ? [6, 4] : [4, 6]).flatMap((family) => ips.find((ip) => isIP(ip) === family) ?? []);
}

/** What the kubelet was given as `--node-ip`. */
export function providedIps(node: Node, preferIPv6: boolean): string[] {
  return dualStack(node.metadata.annotations?.[PROVIDED_IP_ANNOTATION]?.split(',') ?? [], preferIPv6);
}

/** A permanent IPv6 address leads, since temporary ones come and go. */
function discovered(links: readonly LinkAddress[]): string[] {
  const found = links.filter(
    ({ address, link }) =>
      !INTERNAL_LINK.test(link) && isIP(address) !== 0 && !INTERNAL_RANGES.has(ipaddr.process(address).range()),
  );
  const permanent = found.filter(({ address, permanent }) => permanent && isIP(address) === 6);
  return [...permanent.reverse(), ...found].map(({ address }) => address);
}

function publicCandidates(facts: Facts, publicIpDiscovery: boolean): string[] {
  if (DISCOVERING_PLATFORMS.has(facts.platform.platform)) return discovered(facts.links);
  const assigned = facts.links.filter(({ link }) => link === 'external').map(({ address }) => address);
  return publicIpDiscovery ? [...assigned, ...discovered(facts.links)] : assigned;
}

export function nodeAddresses(nodeName: string, facts: Facts, outcome: Outcome, preferIPv6: boolean): NodeAddress[] {
  const { hostname, internalDns, externalDns } = outcome.platform;
  const internal = dualStack(facts.internalIps, preferIPv6);
  const candidates = canonicalIps(publicCandidates(facts, outcome.publicIpDiscovery));
  const external = dualStack(
    candidates.filter((ip) => !internal.includes(ip)),
    preferIPv6,
  );
  return [
    ...internal.map((address) => ({ type: 'InternalIP', address })),
    ...external.map((address) => ({ type: 'ExternalIP', address })),
    { type: 'Hostname', address: nodeName },
    { type: 'InternalDNS', address: hostname.indexOf('.') > 0 ? hostname : internalDns },
    { type: 'ExternalDNS', address: externalDns },
  ].filter(({ address }) => address !== '');
}
