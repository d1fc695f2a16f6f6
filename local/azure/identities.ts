/** Who and where the simulated AKS cluster is. */
export const LOCAL = {
  subscriptionId: '00000000-0000-4000-8000-000000000001',
  tenantId: '00000000-0000-4000-8000-000000000002',
  kubeletClientId: '00000000-0000-4000-8000-000000000003',
  vnetGuid: '00000000-0000-4000-8000-000000000004',
  clusterName: 'local',
  resourceGroup: 'joiner-local',
  nodeResourceGroup: 'MC_joiner-local_local',
  clusterId: '31415926',
  apiServerName: 'local.aks.invalid',
} as const;

// The private halves of these two were thrown away.
export const LOCAL_SSH_PUBLIC_KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINmtfJSlm4JdogNX3Djbf9VfV4y5WsI2CoTamV+dPGlU';
export const LOCAL_CA_CERTIFICATE = `-----BEGIN CERTIFICATE-----
MIIBlTCCATugAwIBAgIUO1ly0V6ovmHBLJwb/Hb92UaLu+8wCgYIKoZIzj0EAwIw
HzEdMBsGA1UEAwwUc2ltdWxhdGVkLWNsdXN0ZXItY2EwIBcNMjYxMjI1MTAxMjAy
WhgPMjEyNjEyMDExMDEyMDJaMB8xHTAbBgNVBAMMFHNpbXVsYXRlZC1jbHVzdGVy
LWNhMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAECTvAB6WtkneFhPB1tFqhj0dy
Y/zjiMD3SGSVMv21+kwgBGioB+XfHAJPiUTevdcMNrL1CDTW8bv1jhYvaaZCuaNT
MFEwHQYDVR0OBBYEFBsl3+lrzL3oe1eG8NlD8qBfQKYGMB8GA1UdIwQYMBaAFBsl
3+lrzL3oe1eG8NlD8qBfQKYGMA8GA1UdEwEB/wQFMAMBAf8wCgYIKoZIzj0EAwID
SAAwRQIgdu/nwh/ERWfEOXRJNn5I+x3H/JsiD4ukHTWns+t74RQCIQC9saFnp1kH
+DlYLFHlil2neScxzT+5zvtnoRHpTmISLA==
-----END CERTIFICATE-----
`;
