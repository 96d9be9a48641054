//! EBS volumes and network interfaces. The lab represents them as `Instance`s too, so that the same tag helpers work.

use super::{ACCOUNT, Ec2, Instance, REGION, elements};

impl Instance {
    fn beside(&self, id: &str) -> Self {
        Self { id: id.into(), ..self.clone() }
    }
}

impl Ec2 {
    /// Creates a volume with no tags.
    pub async fn create_volume(&self) -> Instance {
        let zone = format!("{REGION}b");
        let reply =
            self.call(ACCOUNT, REGION, &[("Action", "CreateVolume"), ("Size", "1"), ("AvailabilityZone", &zone)]).await;
        Instance { id: elements(&reply, "volumeId").next().unwrap().into(), account: ACCOUNT.into(), region: REGION }
    }

    pub async fn delete_volume(&self, volume: &Instance) {
        self.call(ACCOUNT, REGION, &[("Action", "DeleteVolume"), ("VolumeId", &volume.id)]).await;
    }

    /// Makes a volume and attaches it.
    pub async fn attach_volume(&self, vm: &Instance, device: &str, is_deleted_with_it: bool) -> Instance {
        let volume = self.create_volume().await;
        let attach = [("Action", "AttachVolume"), ("VolumeId", &volume.id), ("InstanceId", &vm.id), ("Device", device)];
        self.call(ACCOUNT, REGION, &attach).await;
        if is_deleted_with_it {
            let modify = [
                ("Action", "ModifyInstanceAttribute"),
                ("InstanceId", &vm.id),
                ("BlockDeviceMapping.1.DeviceName", device),
                ("BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true"),
            ];
            self.call(ACCOUNT, REGION, &modify).await;
        }
        volume
    }

    /// The root volume and the first interface that an instance was launched with.
    pub async fn attachments(&self, vm: &Instance) -> [Instance; 2] {
        let reply =
            self.call(&vm.account, vm.region, &[("Action", "DescribeInstances"), ("InstanceId.1", &vm.id)]).await;
        ["volumeId", "networkInterfaceId"].map(|name| vm.beside(elements(&reply, name).next().unwrap()))
    }
}
