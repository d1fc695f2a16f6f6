import type { HttpAnswer } from '../../shared/adapters/azure-http.ts';
import { isSameId } from '../../shared/base/resource-id.ts';
import type { ImageVersion } from '../../shared/ports/arm.ts';
import { type Access, typeOf } from './access.ts';
import type { Capacity } from './capacity.ts';
import type { Compute } from './compute.ts';
import type { Galleries } from './galleries.ts';
import type { ManagedCluster } from './managed-cluster.ts';
import { type Network, renderNic, renderPublicIp } from './network.ts';
import {
  ArmFault,
  type Cloud,
  checkLocation,
  checkTags,
  type HttpRequest,
  invalid,
  notFound,
  type Resources,
} from './protocol.ts';
import type { ReservationGroups } from './reservation-groups.ts';
import { priorityOf, renderDisk, renderVm } from './vm-record.ts';

export interface Model {
  cloud: Cloud;
  access: Access;
  capacity: Capacity;
  galleries: Galleries;
  reservationGroups: ReservationGroups;
  network: Network;
  compute: Compute;
  cluster: ManagedCluster;
  skus: readonly unknown[];
  pageSize: number;
  listLagMs: number;
}

type Route = (model: Model, request: HttpRequest) => HttpAnswer;

const ok = (body: unknown): HttpAnswer => ({ status: 200, body });
const created = (body: unknown): HttpAnswer => ({ status: 201, body });
const holderOf = (path: string): string => path.slice(0, path.lastIndexOf('/'));

/** A list, of which only the page that was asked for is rendered. */
function paged<T>(
  list: (model: Model, path: string) => readonly T[],
  render?: (item: T, model: Model) => unknown,
): Route {
  return (model, { origin, path, query }) => {
    const items = list(model, path);
    const start = Number(query.$skiptoken ?? 0);
    const end = start + model.pageSize;
    const nextQuery = new URLSearchParams({ ...query, $skiptoken: String(end) });
    const value = items.slice(start, end).map((item) => (render ? render(item, model) : item));
    return ok({ value, nextLink: end < items.length ? `${origin}${encodeURI(path)}?${nextQuery}` : undefined });
  };
}

function within<T extends { id: string }>(path: string, resources: readonly T[]): T[] {
  return resources.filter(({ id }) => isSameId(holderOf(id), path));
}

function deletion<T extends { id: string }>(
  resources: Resources<T>,
  id: string,
  remove: (found: T) => void,
): HttpAnswer {
  const found = resources.find(id);
  if (found) remove(found);
  return { status: found ? 202 : 204, body: undefined };
}

/** The name after a word in a path. */
function after(word: string, path: string): string {
  return new RegExp(`/${word}/([^/]+)`, 'i').exec(path)?.[1] ?? '';
}

function publishing({ publishedAt = 0, excludeFromLatest }: ImageVersion): object {
  return { publishedDate: new Date(publishedAt).toISOString(), excludeFromLatest };
}

const getVm: Route = ({ compute, cloud }, { path, query }) =>
  ok(renderVm(compute.vms.get(path), cloud.location, query.$expand === 'instanceView'));
const getNic: Route = ({ network }, { path }) => ok(renderNic(network.nics.get(path)));
const getPublicIp: Route = ({ network }, { path }) => ok(renderPublicIp(network.publicIps.get(path)));

const COMPUTE: Record<string, Route> = {
  'PUT virtualMachines': ({ compute, cloud }, request) => created(renderVm(compute.put(request), cloud.location)),
  'GET virtualMachines': getVm,
  'LIST virtualMachines': paged(
    ({ compute, cloud, listLagMs }, path) =>
      compute.vms.list(path).filter((vm) => vm.createdAt + listLagMs <= cloud.clock.now()),
    (vm, { cloud }) => renderVm(vm, cloud.location),
  ),
  'PATCH virtualMachines': ({ compute, cloud }, { path, body }) =>
    ok(renderVm(compute.patch(path, body), cloud.location)),
  'DELETE virtualMachines': ({ compute }, { path }) => deletion(compute.vms, path, (vm) => compute.delete(vm)),
  'PUT virtualMachines/extensions': ({ compute }, { path, body }) => created(compute.putExtension(path, body)),
  'POST virtualMachines/retrieveBootDiagnosticsData': ({ compute }, { origin, path }) => {
    const vm = compute.vms.get(holderOf(path));
    if (!vm.request?.properties.diagnosticsProfile?.bootDiagnostics.enabled) {
      throw new ArmFault(409, 'OperationNotAllowed', 'Boot diagnostics is not enabled for the VM.');
    }
    return ok({ serialConsoleLogBlobUri: `${origin}/bootdiagnostics/${vm.name}?sig=stub` });
  },
  'LIST disks': paged(({ compute }, path) => compute.disks.list(path), renderDisk),
  'DELETE disks': ({ compute }, { path }) => deletion(compute.disks, path, (disk) => compute.deleteDisk(disk)),
  'GET virtualMachineScaleSets': ({ compute }, { path }) => {
    const [instance] = compute.vms.list(path);
    if (!instance) throw notFound(path);
    return ok({ id: path, properties: { virtualMachineProfile: { priority: priorityOf(instance) } } });
  },
  'GET virtualMachineScaleSets/virtualMachines': getVm,
  'GET virtualMachineScaleSets/virtualMachines/networkInterfaces': getNic,
  'GET virtualMachineScaleSets/virtualMachines/networkInterfaces/ipConfigurations/publicIPAddresses': getPublicIp,
  'LIST skus': (model, request) => {
    const isHere = request.query.$filter === `location eq '${model.cloud.location}'`;
    return paged(({ skus }) => (isHere ? skus : []))(model, request);
  },
  'LIST capacityReservationGroups/capacityReservations': paged(
    ({ reservationGroups }, path) => reservationGroups.places(holderOf(path)),
    ({ size, zone }, { cloud }) => ({
      location: cloud.location,
      sku: { name: size },
      zones: zone && [zone],
      properties: { provisioningState: 'Succeeded' },
    }),
  ),
  'LIST locations/usages': paged(({ capacity }) => capacity.usages()),
  'LIST locations/communityGalleries/images/versions': paged(
    ({ galleries }, path) =>
      galleries.versions(`/CommunityGalleries/${after('communityGalleries', path)}/images/${after('images', path)}`),
    (version) => ({ name: version.name, properties: publishing(version) }),
  ),
  'GET locations/communityGalleries/images': ({ galleries }, { path }) => {
    const definition = `/CommunityGalleries/${after('communityGalleries', path)}/images/${after('images', path)}`;
    return ok({ properties: galleries.render(definition, 'purchasePlan') });
  },
  'GET galleries/images': ({ galleries }, { path }) => ok({ properties: galleries.render(path, 'purchasePlan') }),
  'GET locations/publishers/artifacttypes/offers/skus/versions': ({ galleries }, { path }) => {
    const definition = ['publishers', 'offers', 'skus'].map((word) => after(word, path)).join(':');
    if (!galleries.versions(definition).some(({ name }) => name === after('versions', path))) throw notFound(path);
    return ok({ properties: galleries.render(definition, 'plan') });
  },
  'LIST galleries/images/versions': paged(
    ({ galleries }, path) => galleries.versions(holderOf(path)),
    (version) => ({
      name: version.name,
      properties: { provisioningState: 'Succeeded', publishingProfile: publishing(version) },
    }),
  ),
  'LIST locations/publishers/artifacttypes/offers/skus/versions': ({ galleries, cloud }, { path }) => {
    const definition = ['publishers', 'offers', 'skus'].map((word) => after(word, path)).join(':');
    return ok(galleries.versions(definition).map(({ name }) => ({ name, location: cloud.location })));
  },
};

const NETWORK: Record<string, Route> = {
  'PUT networkInterfaces': ({ network }, { path, body }) => created(renderNic(network.putNic(path, body))),
  'GET networkInterfaces': getNic,
  'LIST networkInterfaces': paged(({ network }, path) => network.nics.list(path), renderNic),
  'PATCH networkInterfaces': ({ network }, { path, body }) =>
    ok(renderNic(Object.assign(network.nics.get(path), { tags: checkTags(Object(body).tags) }))),
  'DELETE networkInterfaces': ({ network }, { path }) => deletion(network.nics, path, (nic) => network.deleteNic(nic)),
  'PUT publicIPAddresses': ({ network }, { path, body }) => created(renderPublicIp(network.putPublicIp(path, body))),
  'GET publicIPAddresses': getPublicIp,
  'LIST publicIPAddresses': paged(({ network }, path) => network.publicIps.list(path), renderPublicIp),
  'DELETE publicIPAddresses': ({ network }, { path }) =>
    deletion(network.publicIps, path, (ip) => network.deletePublicIp(ip)),
  'GET virtualNetworks/subnets': ({ network }, { path }) => ok(network.getSubnet(path).render()),
  'GET virtualNetworks': ({ cluster }, { path }) => {
    const vnet = cluster.vnets().find(({ id }) => isSameId(id, path));
    if (!vnet) throw notFound(path);
    return ok(vnet);
  },
  'LIST virtualNetworks': paged(({ cluster }, path) => within(path, cluster.vnets())),
  'LIST networkSecurityGroups': paged(({ cluster }, path) => within(path, cluster.securityGroups())),
  'LIST loadBalancers': paged(({ cluster }, path) => within(path, cluster.loadBalancers())),
};

const AKS: Record<string, Route> = {
  'GET managedClusters': ({ cluster, access }, { path }) => ok(cluster.render(path, access.lockedGroup !== undefined)),
  'POST managedClusters/listClusterUserCredential': ({ cluster }, { path }) =>
    ok(cluster.userCredentials(holderOf(path))),
  'LIST managedClusters/agentPools': paged(({ cluster }, path) => cluster.agentPools(holderOf(path))),
  'LIST locations/nodeImageVersions': paged(({ galleries }) => galleries.nodeImageVersions()),
};

const PROVIDERS = {
  'Microsoft.Compute': COMPUTE,
  'Microsoft.Network': NETWORK,
  'Microsoft.ContainerService': AKS,
  'Microsoft.Authorization': { 'LIST permissions': paged(({ access }) => access.grants()) },
};

const ROUTES = new Map(
  Object.entries(PROVIDERS).flatMap(([provider, routes]) =>
    Object.entries<Route>(routes).map(
      ([key, handle]) => [key.replace(' ', ` ${provider}/`).toLowerCase(), handle] as const,
    ),
  ),
);

export function route(model: Model, request: HttpRequest): HttpAnswer {
  const { method, path } = request;
  const isCollection = path.split('/').length % 2 === 0;
  const operation = `${method === 'GET' && isCollection ? 'LIST' : method} ${typeOf(path)}`;
  const handle = ROUTES.get(operation.toLowerCase());
  if (!handle) throw invalid(`The simulated Azure does not serve ${operation}.`, 'InvalidResourceType');
  if (path.includes('/locations/')) checkLocation(model.cloud, after('locations', path));
  return handle(model, request);
}
