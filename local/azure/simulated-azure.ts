import { setMaxListeners } from 'node:events';
import { loadArmSdks } from '../../shared/adapters/arm/arm-client.ts';
import { type ArmAdapters, connectArm } from '../../shared/adapters/arm/connect.ts';
import type { HttpAnswer } from '../../shared/adapters/azure-http.ts';
import { GET_SECRET_ACTION, secretsOver } from '../../shared/adapters/key-vault/read-secret.ts';
import { pricesOver } from '../../shared/adapters/prices/list-prices.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { normalizeLocation } from '../../shared/base/location.ts';
import type { Random } from '../../shared/base/random.ts';
import { nameOf, resourceGroupId } from '../../shared/base/resource-id.ts';
import { SECOND } from '../../shared/base/time.ts';
import type { ReservedPlace } from '../../shared/domain/catalogue/reserved-capacity.ts';
import type { Options } from '../../shared/options/types.ts';
import type { Prices } from '../../shared/ports/prices.ts';
import type { Secrets } from '../../shared/ports/secrets.ts';
import type { ItemStore } from '../../shared/ports/store.ts';
import { Access, actionOf } from './access.ts';
import { Capacity, type Quota, type Refusal } from './capacity.ts';
import { Compute } from './compute.ts';
import { addForeignVm, type ForeignVm } from './foreign-vm.ts';
import { Galleries, type NewImageVersion } from './galleries.ts';
import { inMemoryClient, STUB_CREDENTIAL } from './http.ts';
import { LOCAL } from './identities.ts';
import { type Inventory, takeInventory } from './inventory.ts';
import { type ClusterShape, ManagedCluster } from './managed-cluster.ts';
import { Network } from './network.ts';
import { ArmFault, type Cloud, type HttpRequest } from './protocol.ts';
import { RateLimits } from './rate-limits.ts';
import { ReservationGroups } from './reservation-groups.ts';
import { PriceLimit, pricePage } from './retail-prices.ts';
import { type Model, route } from './routes.ts';
import { describeVm, type PowerState, type SimulatedVm, type StartedVm, type VmRecord } from './vm-record.ts';

await loadArmSdks();

export type { Inventory, Quota, Refusal, SimulatedVm, StartedVm };

export interface SimulatedAzureSettings {
  clock: Clock;
  random: Random;
  location: string;
  /** Resource SKUs and Retail Prices items, in Azure's own shapes. */
  skus: readonly unknown[];
  prices: readonly unknown[];
  /** From a VM's PUT until it runs, give or take a tenth. 40 s by default; failing and deleting take a quarter of it. */
  vmStartMs?: number;
  /** How long a NIC or a public IP is `Updating` after each PUT. No time by default. */
  networkUpdateMs?: number;
  /** How long a new VM is missing from lists. */
  listLagMs?: number;
  pageSize?: number;
  /** How many pages Retail Prices gives within a second, before it refuses all for a minute. No limit by default. */
  pricePagesPerSecond?: number;
  cluster?: ClusterShape;
  /** For trying users' own manifests: a cluster, image, subnet or security group exists as soon as it is named. */
  assumeResources?: boolean;
}

export interface AzureConnection extends ArmAdapters {
  prices: Prices;
  secrets: Secrets;
}

function buildModel(settings: SimulatedAzureSettings, stopped: AbortSignal): Model {
  const { clock, random, skus, vmStartMs = 40 * SECOND, listLagMs = 0, pageSize = 1000 } = settings;
  const cloud: Cloud = {
    clock,
    location: normalizeLocation(settings.location),
    nodeGroup: resourceGroupId(LOCAL.subscriptionId, LOCAL.nodeResourceGroup),
    assumeResources: settings.assumeResources ?? false,
    after: (ms, step) => void clock.sleep(ms, stopped).then(() => stopped.aborted || step()),
  };
  const parts = {
    cloud,
    capacity: new Capacity(cloud, skus),
    galleries: new Galleries(cloud),
    reservationGroups: new ReservationGroups(cloud, skus),
    network: new Network(cloud, settings.networkUpdateMs ?? 0),
  };
  const quarter = Math.round(vmStartMs / 4);
  const start = (): number => Math.round(vmStartMs * (0.9 + random.below(201) / 1000));
  const compute = new Compute({ ...parts, durations: { start, fail: quarter, delete: quarter } });
  const cluster = new ManagedCluster(cloud, parts.network, settings.cluster);
  return { ...parts, compute, cluster, access: new Access(), skus, pageSize, listLagMs };
}

/** One subscription in one region, with an AKS cluster: in memory through `connect`, or over TLS through `serveAzure`. */
export class SimulatedAzure {
  /** Requests to ARM by their action, such as `Microsoft.Compute/virtualMachines/write`, refused ones included. */
  readonly calls = new Map<string, number>();
  /** Each VM PUT, with the status that it got. */
  readonly vmPuts: { name: string; at: number; status: number }[] = [];
  /** How many requests met an empty token bucket. */
  throttled = 0;
  readonly #model: Model;
  readonly #limits: RateLimits;
  readonly #prices: readonly unknown[];
  readonly #priceLimit: PriceLimit;
  readonly #secrets = new Map<string, string>();
  readonly #stop = new AbortController();
  #intercept: ((request: HttpRequest) => HttpAnswer | undefined) | undefined;

  constructor(settings: SimulatedAzureSettings) {
    setMaxListeners(0, this.#stop.signal);
    this.#model = buildModel(settings, this.#stop.signal);
    this.#limits = new RateLimits(settings.clock);
    this.#prices = settings.prices;
    this.#priceLimit = new PriceLimit(settings.clock, settings.pricePagesPerSecond ?? Infinity);
  }

  /** The real adapters and ARM's real SDKs, with nothing beneath them but this model. */
  connect(options: Options, store?: ItemStore): AzureConnection {
    const clientOptions = { endpoint: 'https://arm.invalid', httpClient: inMemoryClient(this) };
    return {
      ...connectArm({ options, store, clock: this.#model.cloud.clock, credential: STUB_CREDENTIAL, clientOptions }),
      prices: pricesOver(
        async (url) => this.handlePrices(new URL(url)),
        this.#model.cloud.clock,
        'https://prices.invalid/api/retail/prices',
      ),
      secrets: secretsOver(options.services.keyVaultUrl ? async (name) => this.handleSecret(name) : undefined),
    };
  }

  handle(request: HttpRequest): HttpAnswer {
    const action = actionOf(request);
    this.calls.set(action, (this.calls.get(action) ?? 0) + 1);
    const response = this.#intercept?.(request) ?? this.#answer(request, action);
    if (request.method === 'PUT' && action === 'Microsoft.Compute/virtualMachines/write') {
      this.vmPuts.push({ name: nameOf(request.path), at: this.#model.cloud.clock.now(), status: response.status });
    }
    return response;
  }

  handlePrices(url: URL): HttpAnswer {
    return this.#priceLimit.refusal() ?? pricePage(url, this.#prices, this.#model.pageSize);
  }

  handleBootLog(url: URL): HttpAnswer {
    const log = this.#model.compute.vms.list().find(({ name }) => name === nameOf(url.pathname))?.bootLog;
    return log === undefined ? new ArmFault(404, 'BlobNotFound', 'No such blob.').response : { status: 200, body: log };
  }

  /** As the token server of `SIG_ACCESS_TOKEN_SERVER_URL`. */
  handleToken(): HttpAnswer {
    return { status: 200, body: this.#model.galleries.issueToken() };
  }

  handleSecret(name: string): HttpAnswer {
    if (!this.#model.access.allows(GET_SECRET_ACTION)) {
      return new ArmFault(403, 'Forbidden', 'Caller is not authorized to perform action on resource.').response;
    }
    const value = this.#secrets.get(name.toLowerCase());
    if (value === undefined) return new ArmFault(404, 'SecretNotFound', `A secret ${name} was not found.`).response;
    return {
      status: 200,
      body: { value, id: `https://vault.invalid/secrets/${name}/1`, attributes: { enabled: true } },
    };
  }

  onVmStarted(listener: (vm: StartedVm) => void): void {
    this.#model.compute.startListeners.push(listener);
  }

  /** A running VM was deleted, evicted or powered off. */
  onVmStopped(listener: (vm: SimulatedVm) => void): void {
    this.#model.compute.stopListeners.push(listener);
  }

  /** A VM is no more, and costs no more. */
  onVmRemoved(listener: (vm: SimulatedVm) => void): void {
    this.#model.compute.removalListeners.push(listener);
  }

  setReservationGroup(id: string, places: readonly ReservedPlace[]): void {
    this.#model.reservationGroups.set(id, places);
  }

  inventory(): Inventory {
    return takeInventory(this.#model);
  }

  /** The cluster's own subnet. */
  get subnetId(): string {
    return this.#model.cluster.subnetId;
  }

  /** Every action that access control was asked about, linked ones included, in lower case. */
  get checkedActions(): ReadonlySet<string> {
    return this.#model.access.checked;
  }

  /** Returns what ends the refusal. */
  refuse(refusal: Refusal): () => void {
    return this.#model.capacity.refuse(refusal);
  }

  setQuota(quota: Quota): void {
    this.#model.capacity.setQuota(quota);
  }

  /** How many addresses NICs may hold in all. It adds a subnet that is not there yet. */
  setSubnetCapacity(addresses: number, subnetId = this.subnetId): void {
    this.#model.network.addSubnet(subnetId).capacity = addresses;
  }

  addSubnet(subnetId: string): void {
    this.#model.network.addSubnet(subnetId);
  }

  /** Replaces the pools of the `kubernetes` load balancer. */
  setBackendPools(names: readonly string[]): void {
    this.#model.cluster.setBackendPools(names);
  }

  /** As a subscription without the feature `UseStandardSecurityType` did on earlier API versions. */
  refuseStandardSecurityType(): void {
    this.#model.compute.refusesStandard = true;
  }

  setListLag(ms: number): void {
    this.#model.listLagMs = ms;
  }

  /** Takes an action away, or all that match a pattern with `*`. */
  deny(action: string): void {
    this.#model.access.deny(action);
  }

  /** Undoes the `deny` of the same text. */
  grant(action: string): void {
    this.#model.access.grant(action);
  }

  setLockdown(isLockedDown: boolean): void {
    this.#model.access.lockedGroup = isLockedDown ? this.#model.cloud.nodeGroup : undefined;
  }

  /** Sees each ARM request first, and may answer in the model's place, as in an outage. */
  intercept(answer: ((request: HttpRequest) => HttpAnswer | undefined) | undefined): void {
    this.#intercept = answer;
  }

  evictSpot(name: string): void {
    const vm = this.#vm(name);
    if (vm.capacityType !== 'spot') throw new Error(`${name} is not a spot VM`);
    if (vm.request?.properties.evictionPolicy === 'Delete') this.#model.compute.remove(vm);
    else this.#model.compute.setPowerState(vm, 'deallocated');
  }

  /** Deletes a VM at once and behind Joiner's back. */
  removeVm(name: string): void {
    this.#model.compute.remove(this.#vm(name));
  }

  setPowerState(name: string, state: PowerState): void {
    this.#model.compute.setPowerState(this.#vm(name), state);
  }

  /** What the VM has written to its serial console. */
  setBootLog(name: string, text: string): void {
    this.#vm(name).bootLog = text;
  }

  addForeignVm(spec: ForeignVm): SimulatedVm {
    return describeVm(addForeignVm(this.#model, spec));
  }

  publishImageVersion(version: NewImageVersion): void {
    this.#model.galleries.publish(version);
  }

  setSecret(name: string, value: string): void {
    this.#secrets.set(name.toLowerCase(), value);
  }

  /** Abandons the operations under way, so that no timer keeps a real-time process alive. */
  stop(): void {
    this.#stop.abort();
  }

  #answer(request: HttpRequest, action: string): HttpAnswer {
    try {
      this.#model.access.authorize(request, action);
      this.#limits.admit(request.method, request.path);
      return route(this.#model, request);
    } catch (error) {
      if (!(error instanceof ArmFault)) throw error;
      if (error.response.status === 429) this.throttled++;
      return error.response;
    }
  }

  #vm(name: string): VmRecord {
    const { compute, cloud } = this.#model;
    const vm =
      compute.vms.find(`${cloud.nodeGroup}/providers/Microsoft.Compute/virtualMachines/${name}`) ??
      compute.vms.list().find((other) => other.name === name);
    if (!vm) throw new Error(`The simulated Azure has no VM named ${name}`);
    return vm;
  }
}
