import type { TokenCredential } from '@azure/core-auth';
import type { AzureClientOptions } from '../azure-http.ts';
import { type ArmAdapters, type ArmContext, armOver } from './adapters.ts';
import { createSdkTransport } from './sdk-transport.ts';

export interface ArmConnection extends ArmContext {
  credential: TokenCredential;
  clientOptions?: AzureClientOptions;
}

export function connectArm({ credential, clientOptions, ...context }: ArmConnection): ArmAdapters {
  return armOver(createSdkTransport(credential, clientOptions), context);
}
