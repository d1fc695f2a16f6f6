import type { DeploymentFlags } from '../connect.ts';
import type { OutputFlags } from '../output.ts';

export interface VerifyFlags extends DeploymentFlags, OutputFlags {
  pool?: string;
  image?: string;
  kubeconfig?: string;
  joinTimeout: number;
  yes?: boolean;
}
