export interface ResourceId {
  subscriptionId: string;
  resourceGroup: string;
  /** In lower case, such as `microsoft.network/virtualnetworks/subnets`. */
  type: string;
  /** The resource's name after those of its parents: `[vnet, subnet]`. */
  names: string[];
  name: string;
}

/** No segment may hold what would change the meaning of a URL that is built from it. */
const SEGMENT = String.raw`(?!\.\.?(?:/|$))[^/\\?#%\s]+`;
const RESOURCE_ID = new RegExp(
  `^/subscriptions/(${SEGMENT})/resourceGroups/(${SEGMENT})/providers/(${SEGMENT})((?:/${SEGMENT}/${SEGMENT})+)$`,
  'i',
);
const WHOLE_SEGMENT = new RegExp(`^${SEGMENT}$`);
const PROVIDER_SCHEME = 'azure://';

/** Undefined for text that is not the ID of a resource in a resource group. Letter case is free, as in ARM. */
export function parseResourceId(id: string): ResourceId | undefined {
  const [, subscriptionId, resourceGroup, provider, rest] = RESOURCE_ID.exec(id) ?? [];
  if (!subscriptionId || !resourceGroup || !rest) return undefined;
  const segments = rest.slice(1).split('/');
  const types = segments.filter((_, index) => index % 2 === 0);
  const names = segments.filter((_, index) => index % 2 === 1);
  return { subscriptionId, resourceGroup, type: [provider, ...types].join('/').toLowerCase(), names, name: nameOf(id) };
}

export function isPathSegment(name: string): boolean {
  return WHOLE_SEGMENT.test(name);
}

export function isResourceOfType(id: string, type: string): boolean {
  return parseResourceId(id)?.type === type.toLowerCase();
}

export function resourceGroupId(subscriptionId: string, resourceGroup: string): string {
  return `/subscriptions/${subscriptionId}/resourceGroups/${resourceGroup}`;
}

export function nameOf(id: string): string {
  return id.slice(id.lastIndexOf('/') + 1);
}

/** The ID of the resource that holds this one, such as a subnet's VNet. */
export function parentOf(id: string): string {
  return id.split('/').slice(0, -2).join('/');
}

export function isSameId(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && a.toLowerCase() === b?.toLowerCase();
}

/** A Node's `spec.providerID`, with the resource group in lower case as Azure's cloud provider writes it. */
export function toProviderId(resourceId: string): string {
  const lowered = resourceId.replace(
    /^\/subscriptions\/([^/]+)\/resourceGroups\/([^/]+)/i,
    (_, subscription: string, group: string) => resourceGroupId(subscription, group.toLowerCase()),
  );
  return PROVIDER_SCHEME + lowered;
}

/** The ARM ID in a provider ID, or undefined when it is another provider's or is malformed. */
export function fromProviderId(providerId: string): string | undefined {
  if (!providerId.toLowerCase().startsWith(PROVIDER_SCHEME)) return undefined;
  const id = providerId.slice(PROVIDER_SCHEME.length);
  return parseResourceId(id) && id;
}
