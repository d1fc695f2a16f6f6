import { nodeClassSchema } from '../../../shared/api/node-class.ts';
import { nodeOverlaySchema } from '../../../shared/api/node-overlay.ts';
import { offlineSupply } from '../../../shared/domain/catalogue/offline-supply.ts';
import { aksClass } from '../api/records.ts';

export const LOCATION = 'westeurope';

export function sku(size: string, capabilities: object = {}, fields: object = {}) {
  const all = { vCPUs: '4', MemoryGB: '16', HyperVGenerations: 'V1,V2', LowPriorityCapable: 'True', ...capabilities };
  return {
    resourceType: 'virtualMachines',
    name: `Standard_${size}`,
    family: 'standardDSv5Family',
    locationInfo: [{ location: LOCATION, zones: ['3', '1', '2'] }],
    capabilities: Object.entries(all).map(([name, value]) => ({ name, value })),
    ...fields,
  };
}

export function price(size: string, retailPrice: number, fields: object = {}) {
  return { armSkuName: `Standard_${size}`, skuName: size, retailPrice, armRegionName: LOCATION, ...fields };
}

export function typesOf(
  skus: unknown[],
  { nodeClass = aksClass() as object, prices = [price('D4s_v5', 0.2)] as unknown[], overlays = [] as object[] } = {},
) {
  const supply = offlineSupply({
    skus,
    prices,
    location: 'West Europe',
    classes: [nodeClassSchema.parse(nodeClass)],
    overlays: overlays.map((overlay) => nodeOverlaySchema.parse(overlay)),
  });
  return [...supply.values()].flatMap(({ instanceTypes }) => instanceTypes);
}
